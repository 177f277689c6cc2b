#include "daemon/link/paths/mtu.h"

#include "daemon/base/util.h"

enum {
	STRIKES = 3,
	LOSSES_TO_CONDEMN = 3,
	/* For the verdicts that last: giving up the size in use, and ending below the ceiling. */
	LOSSES_TO_BE_SURE = 8,
};

static void try_size(struct mtu *mtu, uint16_t size)
{
	mtu->trying = size;
	mtu->probe_due = size;
	mtu->losses = mtu->strikes = 0;
}

void mtu_init(struct mtu *mtu, uint32_t floor, uint32_t ceiling)
{
	*mtu = (struct mtu){ .floor = (uint16_t)floor,
			     .ceiling = (uint16_t)ceiling,
			     .works = (uint16_t)floor };
	mtu_search(mtu);
}

void mtu_search(struct mtu *mtu)
{
	mtu->fails = mtu->ceiling + 1;
	try_size(mtu, mtu->ceiling);
}

/* Ends on a second look at the size just above the one that works. */
static void bisect(struct mtu *mtu)
{
	uint16_t middle = (uint16_t)((mtu->works + mtu->fails + 1) / 2);

	try_size(mtu, mtu->works == mtu->ceiling ? 0 : middle);
}

static void on_crossed(struct mtu *mtu)
{
	bool was_check = mtu->trying == mtu->works;

	mtu->works = mtu->trying;
	if (was_check)
		try_size(mtu, 0);
	else if (mtu->works == mtu->fails && mtu->works < mtu->ceiling)
		mtu_search(mtu);
	else
		bisect(mtu);
}

static void on_lost(struct mtu *mtu)
{
	bool is_final = mtu->trying == mtu->fails, is_check = mtu->trying == mtu->works;

	if (++mtu->losses < (is_final || is_check ? LOSSES_TO_BE_SURE : LOSSES_TO_CONDEMN)) {
		mtu->probe_due = true;
	} else if (is_final || mtu->trying == mtu->floor) {
		try_size(mtu, 0);
	} else {
		mtu->fails = mtu->trying;
		if (is_check)
			mtu->works = mtu->floor;
		bisect(mtu);
	}
}

void mtu_on_probe(struct mtu *mtu, uint16_t size, bool lost)
{
	if (size != mtu->trying)
		return;
	if (lost)
		on_lost(mtu);
	else
		on_crossed(mtu);
}

void mtu_on_data(struct mtu *mtu, uint16_t size, bool lost)
{
	if (!lost) {
		if (size >= mtu->suspect)
			mtu->strikes = 0;
		return;
	}
	if (size <= mtu->floor || size > mtu->works)
		return;
	mtu->suspect = mtu->strikes ? MIN(mtu->suspect, size) : size;
	if (++mtu->strikes >= STRIKES && !mtu->trying)
		try_size(mtu, mtu->works);
}
