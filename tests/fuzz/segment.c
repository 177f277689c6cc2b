/* The daemon, while two clients write anything to their segments and boxes. The input is a list of
 * steps: what an honest client does, one word of damage, a restart, or time passing. */
#include "shm/segment.h"
#include "daemon/base/util.h"
#include "proto/control.h"
#include "shm/reader.h"
#include "shm/wakeup.h"
#include "shm/writer.h"
#include "tests/fuzz/input.h"
#include "tests/fuzz/stage.h"

enum { ACTORS = 2, SLOTS = 2, FIRST_PORT = 7000, RESTARTS_MAX = 3 };

struct actor {
	int socket;
	struct mapping mapping, box;
	struct segment *segment;
	struct allocator allocator;
	struct arena inbound;
	struct writer writers[SLOTS];
	struct reader readers[SLOTS];
};

static struct actor actors[ACTORS];
static int restarts;

static void actor_attach(struct actor *actor, uint32_t message_max)
{
	Control__Request request = CONTROL__REQUEST__INIT;
	Control__Attach attach = CONTROL__ATTACH__INIT;
	struct control_datagram datagram;
	Control__Notice *notice;

	*actor = (struct actor){ .socket = stage_connect() };
	attach.port = FIRST_PORT + (actor - actors);
	attach.connect_timeout_ms = UINT32_MAX;
	attach.message_max = message_max;
	request.version = CONTROL_VERSION;
	request.body_case = CONTROL__REQUEST__BODY_ATTACH;
	request.attach = &attach;
	control_send(actor->socket, &request.base, NULL, 0);
	do
		stage_settle();
	while (control_await(actor->socket, 0) < 0);
	if (control_take_notice(actor->socket, &datagram, &notice))
		abort();

	uint64_t arena_size = notice->attached->arena_size;
	if (mapping_open(&actor->mapping, datagram.fds[0], SEGMENT_STRUCT_BYTES,
			 SEGMENT_STRUCT_BYTES))
		abort();
	actor->segment = actor->mapping.base;
	actor->inbound = segment_receive_arena(datagram.fds[0], arena_size);
	allocator_init(&actor->allocator, segment_send_arena(datagram.fds[0], arena_size),
		       &actor->segment->grant);
	if (arena_anchor(&actor->inbound) || arena_anchor(&actor->allocator.arena))
		abort();
	control__notice__free_unpacked(notice, NULL);
	control_close_fds(&datagram);
}

static void actor_leave(struct actor *actor)
{
	close(actor->socket);
	allocator_destroy(&actor->allocator);
	arena_destroy(&actor->inbound);
	mapping_close(&actor->mapping);
	mapping_close(&actor->box);
}

static void tell(struct actor *actor, enum ring_event_kind kind, uint32_t index)
{
	event_ring_post(&actor->segment->to_daemon, kind, index);
	doorbell_ring(actor->socket);
}

static void open_flow(struct actor *actor, uint32_t index, uint16_t port)
{
	struct out_slot *slot = &actor->segment->first_slots[index].out;

	if (actor->writers[index].queue)
		writer_destroy(&actor->writers[index]);
	slot_wipe(&slot->use, sizeof(*slot));
	slot->to.port = port;
	slot->use.serial++;
	writer_init(&actor->writers[index], &slot->queue, &actor->allocator);
}

static void write_record(struct actor *actor, uint32_t index, struct input *input)
{
	struct out_slot *slot = &actor->segment->first_slots[index].out;
	struct writer *writer = &actor->writers[index];
	uint64_t how = input_take(input, 1), len = 4 * input_take(input, 2) >> how % 16;

	if (!writer->queue || !slot_in_use(&slot->use))
		open_flow(actor, index, FIRST_PORT + how / 16 % (ACTORS + 1));
	if (!writer_make_room(writer, record_size(len),
			      &(struct write_limits){ .backlog = MIB(1) }))
		writer_publish(writer, RECORD_MESSAGE, len);
	slot->largest = MAX(slot->largest, len);
	slot->wants_box |= how >> 7;
	tell(actor, RING_POOL, 0);
	tell(actor, RING_OUT_SLOT, index);
}

static void read_record(struct actor *actor, uint32_t index)
{
	struct in_slot *slot = &actor->segment->first_slots[index].in;
	struct reader *reader = &actor->readers[index];
	struct record record;

	if (!reader->queue)
		reader_init(reader, &slot->queue, &actor->inbound, slot->origin, false);
	if (!reader_peek(reader, MESSAGE_MAX, &record)) {
		reader_skip(reader, &record);
		reader_release(reader, 0);
	} else if (slot->state != IN_OPEN) {
		slot->use.freed = slot->use.serial;
		reader->queue = NULL;
	}
	tell(actor, RING_IN_SLOT, index);
}

static void take_boxes(struct actor *actor)
{
	struct control_datagram datagram;
	Control__Notice *notice;

	while (!control_take_notice(actor->socket, &datagram, &notice)) {
		mapping_close(&actor->box);
		mapping_open(&actor->box, datagram.fds[0], BOX_HEAD_BYTES, BOX_HEAD_BYTES);
		control__notice__free_unpacked(notice, NULL);
		control_close_fds(&datagram);
	}
}

static void damage(struct actor *actor, uint32_t index, struct input *input)
{
	struct segment *segment = actor->segment;
	uint64_t where = input_take(input, 1) % 6;

	if (where == 0)
		input_damage(input, segment, offsetof(struct segment, to_daemon.items));
	else if (where == 1)
		input_damage(input, &segment->to_client, offsetof(struct event_ring, items));
	else if (where == 2)
		input_damage(input, &segment->first_slots[index].in, sizeof(struct in_slot));
	else if (where == 3 && actor->box.base)
		input_damage(input, actor->box.base, sizeof(struct box));
	else if (where == 4 && actor->allocator.arena.low.mapped)
		input_damage(input, actor->allocator.arena.low.base, BLOCK_BYTES);
	else
		input_damage(input, &segment->first_slots[index].out, sizeof(struct out_slot));
	tell(actor, input_take(input, 1) % (RING_EVERYTHING + 1), index);
}

static void take_step(struct input *input)
{
	uint64_t choice = input_take(input, 1), action = choice / 8 % 16;
	struct actor *actor = &actors[choice % ACTORS];
	uint32_t index = choice / 2 % SLOTS;

	if (action < 4) {
		write_record(actor, index, input);
	} else if (action < 7) {
		read_record(actor, index);
	} else if (action < 11) {
		damage(actor, index, input);
	} else if (action == 11) {
		actor->segment->first_slots[index].out.closing = CLOSING_ABORT;
		tell(actor, RING_OUT_SLOT, index);
	} else if (action == 12) {
		actor->segment->closed = index;
		actor_leave(actor);
		actor_attach(actor, input_take(input, 3));
	} else if (action == 13 && restarts++ < RESTARTS_MAX) {
		stage_restart();
	} else {
		stage_pass_time();
	}
	if (choice & 4)
		return;
	stage_settle();
	take_boxes(actor);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };

	restarts = 0;
	stage_open();
	for (size_t i = 0; i < ACTORS; i++)
		actor_attach(&actors[i], MESSAGE_MAX);
	while (input.left)
		take_step(&input);
	for (size_t i = 0; i < ACTORS; i++)
		actor_leave(&actors[i]);
	stage_close();
	return 0;
}
