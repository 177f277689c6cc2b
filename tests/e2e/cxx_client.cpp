// Sends itself a message and prints it.
#include <xport.h>

#include <cstdio>

int main()
{
	xport_options options = XPORT_OPTIONS_INIT;
	xport *ep = nullptr;
	xport_addr self{};
	char got[8] = {};

	if (xport_open(&ep, 0, &options) < 0)
		return 1;

	bool passed = xport_addr_self(ep, &self) == 0 &&
		      xport_send(ep, &self, "hello", 5, -1) == 0 &&
		      xport_recv(ep, nullptr, got, sizeof(got), -1) == 5;
	xport_close(ep);
	std::puts(got);
	return passed ? 0 : 1;
}
