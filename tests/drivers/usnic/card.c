#include "tests/drivers/usnic/card.h"

#include "tests/e2e/harness/harness.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/mman.h>

struct card *card_new(const char *path, const char *address)
{
	AUTO_CLOSE int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	require(file >= 0 && ftruncate(file, sizeof(struct card)) == 0, "%s: %m", path);

	struct card *card = mmap(NULL, sizeof(*card), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	require(card != MAP_FAILED, "%s: %m", path);
	card->mtu = 1500;
	card->interrupts = true;
	card_add_device(card, address);
	return card;
}

void card_add_device(struct card *card, const char *address)
{
	expect(inet_pton(AF_INET, address, &card->addresses[card->device_count++]), 1);
}

void card_insert(const char *path)
{
	setenv("FI_PROVIDER_PATH", PROVIDER_FOLDER, 1);
	setenv("USNIC_CARD", path, 1);
}

const char *card_environment(const char *path)
{
	return text("FI_PROVIDER_PATH='%s' USNIC_CARD='%s'", PROVIDER_FOLDER,
		    realpath(path, (char[PATH_MAX]){ 0 }));
}
