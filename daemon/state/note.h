/* Notes are datagrams of text and descriptors. A daemon writes the same notes to either store, in
 * the words of sd_notify(3). Keepers outlive upgrades, so these words never change. */
#pragma once

#include "daemon/state/store.h"

/* Each is followed by a name. */
#define NOTE_PUT "FDSTORE=1\nFDPOLL=0\nFDNAME="
#define NOTE_DROP "FDSTOREREMOVE=1\nFDNAME="
#define NOTE_STOPPING "STOPPING=1"
/* Only to a keeper: its timeout follows, in milliseconds. It ends the first filling, too. */
#define NOTE_KEEP "X_KEEP_MS="
/* Only from a keeper: a hand-over is notes of names, each ended by ':', and then this. */
#define NOTE_END "X_END=1"

/* The kernel passes no more at once. */
enum { NOTE_FDS_MAX = 253 };

struct note {
	char text[NOTE_FDS_MAX * STORE_NAME_MAX + 1];
	int fds[NOTE_FDS_MAX];
	size_t fd_count;
};

int note_send(int socket, const char *text, const int *fds, size_t fd_count);
/* -EPIPE: the other side has closed, and all its notes are read. -EMFILE: descriptors were lost. */
int note_receive(int socket, struct note *note);
