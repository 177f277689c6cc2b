/* An event queue. The provider does its control operations at once and so posts nothing here, but
 * programs expect to open one, and may write events of their own. */
#pragma once

#include <rdma/fi_eq.h>

int eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **fid, void *context);
/* fi_trywait(). */
int eq_try_wait(struct fid *fid);
