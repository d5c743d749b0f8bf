//go:build linux

package main

// A row is one workload, run on each kind of server that can do it.
type row struct {
	name    string
	kinds   []string
	figures []string // each is a line of the table
	set     func(*options)
}

var (
	ours     = []string{evalbroker}
	durables = []string{evalbroker, beanstalkd, gearmand, nats}

	throughput = []string{"jobs_per_s"}
	delays     = []string{"p50_us", "p99_us"}
)

const postgresRow = "postgres"

var rows = []row{
	{"steady", servers, []string{"jobs_per_s", "cpu_us_per_job"}, func(*options) {}},
	{"durable", durables, throughput, func(o *options) { o.durable = true }},
	{postgresRow, ours, throughput, func(*options) {}},
	{"backlog", []string{evalbroker, relay, beanstalkd, gearmand, nats}, []string{"jobs_per_s", "bytes_per_job"}, func(o *options) { o.workload = "backlog" }},
	{"fleet", []string{evalbroker, relay}, throughput, func(o *options) { o.workload = "fleet" }}, // the original stalls
	{"latency", servers, delays, func(o *options) { o.workload = "latency" }},
	{"durable-latency", durables, delays, func(o *options) { o.workload, o.durable = "latency", true }},
	{"fresh", servers, throughput, func(o *options) { o.fresh = true }},
	{"reports", []string{evalbroker, recodex}, []string{"jobs_per_s", "progress_delivered"}, func(o *options) { o.reports, o.progress = true, true }},
	{"slots", ours, throughput, func(o *options) { o.workers, o.slots = max(o.workers/8, 1), 8 }},
	{"native", ours, throughput, func(o *options) { o.workers, o.slots, o.native, o.durable = max(o.workers/8, 1), 8, true, true }},
	{"restart", ours, []string{"fill_s", "restart_s"}, func(o *options) { o.workload, o.durable = "restart", true }},
	{"dashboard", ours, []string{"ack_p99_us"}, func(o *options) { o.workload, o.durable = "dashboard", true }},
	realRow("commands", "jobs_per_s"),
	realRow("calls", "jobs_per_s"),
	realRow("round-trip", "p50_us"),
}

func realRow(workload, figure string) row {
	return row{workload, realKinds[workload], []string{figure}, func(o *options) { o.workload, o.durable = workload, o.kind == evalbroker }}
}

// A cell is one figure of one server in one row.
type cell struct{ row, kind, figure string }

// A target bounds one of evalbroker's figures, or its ratio to the greatest of some others.
type target struct {
	label   string
	ours    cell
	against []cell
	bound   float64
	atMost  bool
}

func rateOf(row string, kinds ...string) (cells []cell) {
	for _, kind := range kinds {
		cells = append(cells, cell{row, kind, "jobs_per_s"})
	}
	return cells
}

func ourRate(row string) cell { return rateOf(row, evalbroker)[0] }

func durableDelay(kind string) cell { return cell{"durable-latency", kind, "p50_us"} }

// A bound of 0 marks a comparison that is only shown.
var targets = []target{
	{"durable, against the best durable peer", ourRate("durable"), rateOf("durable", beanstalkd, gearmand, nats), 6, false},
	{"durable, against the relay", ourRate("durable"), rateOf("steady", relay), 0.5, false},
	{"steady, against the relay", ourRate("steady"), rateOf("steady", relay), 0.9, false},
	{"steady, against Gearman", ourRate("steady"), rateOf("steady", gearmand), 0, false},
	{"native and durable, against Gearman in memory", ourRate("native"), rateOf("steady", gearmand), 1, false},
	{"commands, against xargs", ourRate("commands"), rateOf("commands", xargs), 0.7, false},
	{"calls, against the process pool", ourRate("calls"), rateOf("calls", pool), 0.7, false},
	{"calls, against Ray", ourRate("calls"), rateOf("calls", ray), 4, false},
	{"Ray's round trip, against ours", cell{"round-trip", ray, "p50_us"}, []cell{{"round-trip", evalbroker, "p50_us"}}, 2, false},
	{"backlog, against steady", ourRate("backlog"), rateOf("steady", evalbroker), 0.8, false},
	{"fleet, against steady", ourRate("fleet"), rateOf("steady", evalbroker), 0.7, false},
	{"bytes for a queued job", cell{"backlog", evalbroker, "bytes_per_job"}, nil, 800, true},
	{"durable latency, against JetStream", durableDelay(evalbroker), []cell{durableDelay(nats)}, 1.25, true},
	{"durable latency, against beanstalkd", durableDelay(evalbroker), []cell{durableDelay(beanstalkd)}, 0, true},
	{"restart, against accepting the jobs", cell{"restart", evalbroker, "restart_s"}, []cell{{"restart", evalbroker, "fill_s"}}, 1, true},
	{"microseconds to ack under the dashboard, p99", cell{"dashboard", evalbroker, "ack_p99_us"}, nil, 100_000, true},
}
