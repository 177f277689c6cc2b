/* MPI_Send and MPI_Recv between two ranks. The environment chooses Open MPI's transport. */
#include "tests/bench/wire.h"

#include <mpi.h>

static int other;

static void send_message(int to, const void *buf, size_t len)
{
	MPI_Send(buf, (int)len, MPI_BYTE, to, 0, MPI_COMM_WORLD);
}

static size_t receive_message(void *buf, size_t len)
{
	MPI_Recv(buf, (int)len, MPI_BYTE, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	return len;
}

static void progress(void)
{
	MPI_Iprobe(other, 0, MPI_COMM_WORLD, &(int){ 0 }, MPI_STATUS_IGNORE);
}

static void finalize(void)
{
	MPI_Finalize();
}

struct wire wire_open(const struct party *party)
{
	MUST(party->ranks == 2 && MPI_Init(NULL, NULL) == MPI_SUCCESS);
	other = !party->rank;
	return (struct wire){ send_message, receive_message, .progress = progress,
			      .close = finalize };
}
