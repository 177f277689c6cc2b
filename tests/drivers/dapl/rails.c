/* The uDAPL driver on a real DAT library and device. It runs in the guest. */
#include "tests/drivers/dapl/rig.h"

int main(int argc, char **argv)
{
	add_transfer_tests();
	add_connection_tests();
	return harness_run(argc, argv);
}
