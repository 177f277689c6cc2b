/* Other people's programs, unmodified, over the provider. Each checks its own data. */
#include "tests/e2e/harness/harness.h"

enum condition { ONE_HOST, TWO_HOSTS, LOSS, KILLED_DAEMONS, CONDITIONS };

struct cluster {
	enum condition condition;
	struct node *near, *far; /* the same on one host */
};

static struct cluster cluster_start(enum condition condition)
{
	struct cluster cluster = { condition, node_new_host() };

	cluster.far = condition == ONE_HOST ? cluster.near : node_start(node_new_host());
	/* Some pairs then pass the daemon, as among many ranks, and it counts their bytes. */
	if (condition == ONE_HOST)
		node_set(cluster.near, "shm.fbox_max=1");
	node_start(cluster.near);
	if (condition == LOSS) {
		node_lose(cluster.near, 1);
		node_lose(cluster.far, 1);
	}
	node_enter(cluster.near);
	return cluster;
}

/* A daemon's counters begin again with each start. */
static uint64_t bytes_carried(const struct cluster *cluster)
{
	return node_counter(cluster->far, cluster->condition == ONE_HOST ? "relayed_bytes"
									 : "link_bytes_received");
}

/* Waits for @job, which must succeed, and must have moved at least @bytes through xport. */
static void cluster_finish(const struct cluster *cluster, pid_t job, uint64_t bytes)
{
	uint64_t carried = 0;

	if (cluster->condition == KILLED_DAEMONS) {
		eventually((carried = bytes_carried(cluster)) > bytes / 100 ||
			   !child_is_running(job));
		node_kill(cluster->near);
		node_kill(cluster->far);
		require(child_is_running(job), "the job ended before the daemons did");
		node_start(cluster->near);
		node_start(cluster->far);
		bytes /= 2; /* what came between the last look and the kill was never seen */
	}
	child_wait(job);
	carried += bytes_carried(cluster);
	require(carried >= bytes, "xport carried only %zu bytes", (size_t)carried);
	if (cluster->condition == LOSS)
		require(!strstr(node_shell(cluster->far, "nft list ruleset"), "packets 0 "),
			"no loss");
}

/* What runs a command on the far host. mpirun tells hosts apart by their names. */
static const char *far_prefix(const struct cluster *cluster)
{
	return text("env XPORT_SOCKET=%s nsenter --net=/proc/%d/fd/%d unshare --uts",
		    cluster->far->socket, getpid(), cluster->far->netns);
}

/* With these options the provider is the only way for ranks to reach each other. */
static pid_t mpirun(const struct cluster *cluster, int ranks, const char *command)
{
	const char *hosts = cluster->condition == ONE_HOST
				    ? text("%s:%d", cluster->near->address, ranks)
				    : text("%s:%d,%s:%d", cluster->near->address, ranks / 2,
					   cluster->far->address, ranks / 2);

	shell("echo 'shift; exec %s sh -c \"hostname far; $*\"' >agent", far_prefix(cluster));
	return shell_start(
		"TMPDIR=$PWD OPENBLAS_NUM_THREADS=1 exec mpirun --allow-run-as-root "
		"--bind-to none --host %s -np %d --mca plm_rsh_agent \"sh $PWD/agent\" "
		"--mca oob_tcp_if_include wire --mca pml cm --mca mtl ofi --mca btl self "
		"%s >mpirun.log 2>&1 </dev/null",
		hosts, ranks, command);
}

START_TEST(fi_pingpong_checks_its_data)
{
	struct cluster cluster = cluster_start(_i);
	const char *command = "fi_pingpong -p xport -e rdm -m tagged -c -I 300 -S 300000";
	pid_t server = shell_start("exec %s %s >server.log 2>&1", far_prefix(&cluster), command);

	eventually(*node_shell(cluster.far, "ss -Hltn"));
	cluster_finish(&cluster,
		       shell_start("exec %s %s >client.log 2>&1", command, cluster.far->address),
		       _i == ONE_HOST ? 300000 : 300 * 300000);
	child_wait(server);
}
END_TEST

START_TEST(netpipe_checks_its_data)
{
	struct cluster cluster = cluster_start(_i);

	cluster_finish(&cluster, mpirun(&cluster, 2, "NPopenmpi -i -n 30 -u 2000000 -o np.out"),
		       _i == ONE_HOST ? 100 : MIB(100));
	require(strtol(shell("grep -c 'Integrity check passed' mpirun.log"), NULL, 10) >= 35 &&
			shell_status("grep -qi fail mpirun.log"),
		"a check failed");
}
END_TEST

START_TEST(hpc_challenge_passes_every_check)
{
	static const char *const verdicts[] = {
		"^Success=1$",
		"^MPIRandomAccess_Errors=0$",
		"^MPIRandomAccess_LCG_Errors=0$",
		"^PTRANS_residual=0$",
		"^MPIFFT_maxErr=[0-9.]*e-1[4-9]$",
		" 1 tests completed and passed residual checks",
	};
	struct cluster cluster = cluster_start(_i);

	shell("cp '%s' .", HPCC_INPUT);
	cluster_finish(&cluster, mpirun(&cluster, 4, "hpcc"), MIB(50));
	shell("ln -s hpccoutf.txt hpcc.log; ! grep FAILED hpcc.log");
	for (size_t i = 0; i < COUNT_OF(verdicts); i++)
		shell("grep -q '%s' hpcc.log", verdicts[i]);
}
END_TEST

int main(int argc, char **argv)
{
	harness_need_root();
	harness_add_loop(fi_pingpong_checks_its_data, CONDITIONS);
	harness_add_loop(netpipe_checks_its_data, CONDITIONS);
	harness_add_loop(hpc_challenge_passes_every_check, CONDITIONS);
	return harness_run(argc, argv);
}
