#include "daemon/link/paths/pairing.h"

#include "daemon/base/rail.h"
#include "daemon/base/util.h"

struct solver {
	const struct pairing_end *ends;
	struct pairing *pairing;
	bool taken[2][GREETING_RAILS_MAX]; /* by side and device */
};

static const struct greeting_rail *rail_of(const struct solver *solver, enum side side, int index)
{
	return &solver->ends[side].greeting->rails[index];
}

static struct ip ip_of(const struct greeting_rail *rail)
{
	struct ip ip;

	memcpy(ip.bytes, rail->ip, sizeof(ip.bytes));
	return ip;
}

static bool share_subnet(const struct greeting_rail *a, const struct greeting_rail *b)
{
	struct ip ip_a = ip_of(a), ip_b = ip_of(b);

	return ip_is_none(&ip_a) || ip_is_none(&ip_b) ||
	       (ip_is_v4(&ip_a) == ip_is_v4(&ip_b) &&
		ip_same_subnet(&ip_a, &ip_b, MAX(a->prefix_bits, b->prefix_bits)));
}

static bool can_pair(const struct solver *solver, const struct greeting_rail *a,
		     const struct greeting_rail *b)
{
	uint32_t features = solver->ends[0].greeting->features | solver->ends[1].greeting->features;

	if (a->kind != b->kind || a->tier != b->tier)
		return false;
	/* One address on both nodes is a private bridge, such as a container runtime's. */
	if (a->tier == TIER_KERNEL)
		return share_subnet(a, b) && memcmp(a->ip, b->ip, IP_LEN) != 0;
	return share_subnet(a, b) || !(features & GREETING_COMPARE_SUBNET);
}

/* The tier first, then speed; the kind keeps two drivers from sharing one device's load. */
static uint64_t rank_of(uint8_t tier, uint8_t kind, uint32_t speed_mbps)
{
	return (uint64_t)(UINT8_MAX - tier) << 40 | (uint64_t)speed_mbps << 8 | (UINT8_MAX - kind);
}

static void add_pair(struct solver *solver, uint8_t id, int first, int second)
{
	struct pair *pair = &solver->pairing->pairs[solver->pairing->count++];

	*pair = (struct pair){ .id = id, .rails = { (int8_t)first, (int8_t)second } };
	if (first == NO_RAIL || second == NO_RAIL) {
		/* Nothing is known of the way that the user chose, so no other UDP displaces it. */
		pair->rank = rank_of(TIER_KERNEL, 0, UINT32_MAX);
		return;
	}
	const struct greeting_rail *a = rail_of(solver, 0, first), *b = rail_of(solver, 1, second);

	pair->rank = rank_of(a->tier, a->kind, MIN(a->speed_mbps, b->speed_mbps));
	solver->taken[0][a->device] = solver->taken[1][b->device] = true;
}

static int find_home(const struct solver *solver, enum side side)
{
	for (int i = 0; i < solver->ends[side].greeting->rail_count; i++) {
		const struct greeting_rail *rail = rail_of(solver, side, i);

		if (rail->tier == TIER_KERNEL &&
		    !memcmp(rail->ip, &solver->ends[side].home, IP_LEN))
			return i;
	}
	return NO_RAIL;
}

/* Takes the best pair of free devices: one subnet, then speed, then the order of the lists. */
static bool add_best_pair(struct solver *solver)
{
	int best[2] = { NO_RAIL, NO_RAIL };
	uint64_t best_weight = 0;

	for (int i = 0; i < solver->ends[0].greeting->rail_count; i++) {
		for (int j = 0; j < solver->ends[1].greeting->rail_count; j++) {
			const struct greeting_rail *a = rail_of(solver, 0, i);
			const struct greeting_rail *b = rail_of(solver, 1, j);
			uint64_t weight = (uint64_t)(1 + share_subnet(a, b)) << 32 |
					  MIN(a->speed_mbps, b->speed_mbps);

			if (solver->taken[0][a->device] || solver->taken[1][b->device] ||
			    !can_pair(solver, a, b) || weight <= best_weight)
				continue;
			best_weight = weight;
			best[0] = i;
			best[1] = j;
		}
	}
	if (best_weight)
		add_pair(solver, (uint8_t)(best[0] + 1), best[0], best[1]);
	return best_weight;
}

static const char *why_unpaired(const struct solver *solver, enum side side, int index)
{
	const struct greeting_rail *rail = rail_of(solver, side, index);
	const char *why = "the peer has no rail of this kind";

	if (solver->taken[side][rail->device] || index == solver->pairing->pairs[0].rails[side])
		return NULL;
	for (int i = 0; i < solver->ends[!side].greeting->rail_count; i++) {
		if (can_pair(solver, rail, rail_of(solver, !side, i)))
			return "the peer's matching rails are paired with others";
		if (rail_of(solver, !side, i)->kind == rail->kind)
			why = "the peer has no rail in this subnet";
	}
	return why;
}

void pairing_solve(struct pairing *pairing, const struct pairing_end ends[2])
{
	struct solver solver = { .ends = ends, .pairing = pairing };

	*pairing = (struct pairing){ 0 };
	add_pair(&solver, 0, find_home(&solver, 0), find_home(&solver, 1));
	while (add_best_pair(&solver))
		continue;
	for (enum side side = SIDE_INITIATOR; side <= SIDE_RESPONDER; side++)
		for (int i = 0; i < ends[side].greeting->rail_count; i++)
			pairing->unpaired[side][i] = why_unpaired(&solver, side, i);
}
