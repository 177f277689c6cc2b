/* The parts of the libfabric driver that matter only on hardware that a test cannot have. */
#include "daemon/drivers/fabric/addresses.h"
#include "daemon/drivers/fabric/interface.h"
#include "tests/e2e/harness/harness.h"

#include <sched.h>

/* An address vector like efa's: it merges equal addresses, and keeps no count. An address is one
 * byte, and its own index. */
static bool is_inserted[UINT8_MAX + 1];

static int insert(struct fid_av *vector, const void *names, size_t count, fi_addr_t *indexes,
		  uint64_t flags, void *context)
{
	for (size_t i = 0; i < count; i++) {
		indexes[i] = ((const uint8_t *)names)[i];
		is_inserted[indexes[i]] = true;
	}
	return (int)count;
}

static int erase(struct fid_av *vector, fi_addr_t *indexes, size_t count, uint64_t flags)
{
	for (size_t i = 0; i < count; i++) {
		ck_assert(is_inserted[indexes[i]]);
		is_inserted[indexes[i]] = false;
	}
	return 0;
}

static int close_vector(struct fid *fid)
{
	return 0;
}

static int open_vector(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **opened,
		       void *context)
{
	static struct fi_ops fid_ops = { .close = close_vector };
	static struct fi_ops_av ops = { .insert = insert, .remove = erase };
	static struct fid_av vector = { .fid.ops = &fid_ops, .ops = &ops };

	*opened = &vector;
	return 0;
}

static struct destination *open_pair(struct addresses *addresses, uint8_t priority, uint8_t data)
{
	struct destination *destination = destination_open(
		addresses, &(struct rail_info){ .address_len = 2, .address = { priority, data } });

	ck_assert(destination && destination_is_ready(destination));
	expect(destination_address(destination, CHANNEL_DATA), data);
	return destination;
}

START_TEST(an_address_stays_until_its_last_pair_goes)
{
	struct fid_domain domain = { .ops = &(struct fi_ops_domain){ .av_open = open_vector } };
	struct addresses *addresses;

	expect(addresses_open(&addresses, &(struct provider){ .insertion = INSERTION_QUICK }, NULL,
			      &domain),
	       0);
	struct destination *old = open_pair(addresses, 1, 2), *new = open_pair(addresses, 2, 3);

	destination_release(old);
	ck_assert(!is_inserted[1] && is_inserted[2] && is_inserted[3]);
	destination_release(new);
	ck_assert(!is_inserted[2] && !is_inserted[3]);
	addresses_close(addresses);
}
END_TEST

static uint32_t speed_with_rate(const char *rate)
{
	shell("mkdir -p /sys/class/infiniband/card/ports/1 && echo '%s' "
	      ">/sys/class/infiniband/card/ports/1/rate",
	      rate);
	return interface_port_speed_mbps("card");
}

START_TEST(a_ports_speed_is_its_rate_in_sysfs)
{
	expect(unshare(CLONE_NEWNS), 0);
	shell("mount --make-rprivate / && mount -t tmpfs none /sys/class");
	expect(interface_port_speed_mbps("card"), 0);
	expect(speed_with_rate("200 Gb/sec (4X HDR)"), 200000);
	expect(speed_with_rate("400 Gb/sec (4X NDR)"), 400000);
	expect(speed_with_rate("2.5 Gb/sec (1X SDR)"), 2500);
	expect(speed_with_rate("invalid"), 0);
}
END_TEST

int main(int argc, char **argv)
{
	harness_need_root();
	harness_add(an_address_stays_until_its_last_pair_goes);
	harness_add(a_ports_speed_is_its_rate_in_sysfs);
	return harness_run(argc, argv);
}
