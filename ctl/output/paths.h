/* How a peer's paths are shown, by status and by ping. */
#pragma once

#include "ctl/output/table.h"
#include "proto/report.pb-c.h"

bool path_works(const Report__Path *path);
/* The path that has carried most among those in use, or NULL. */
const Report__Path *main_path(const Report__Peer *peer);
/* Adds the one cell that names @path. */
void add_path_name(struct table *table, const Report__Path *path);

struct table *path_table_new(void);
void path_table_add(struct table *table, const Report__Peer *peer);
/* A line for each address whose packets were refused. */
void say_bad_sources(const Report__Report *report);
