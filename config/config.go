// Package config reads and validates the broker's settings: a ReCodEx broker's
// config file, evalbroker's further keys, and overrides from the environment.
// It is the only package that imports viper, and it opens no socket or store.
package config

import (
	"net/netip"
	"time"
)

// Config holds every setting of a broker. Start from [Default] or [Load].
type Config struct {
	Clients   Listener // where frontends submit jobs
	Workers   Workers
	Events    Listener // where subscribers get events
	Monitor   Monitor
	Notifier  Notifier
	Callbacks []Callback
	Logger    Logger
	Store     Store
	History   History
	HTTP      HTTP
	WebSocket WebSocket
	Curve     Curve
	// TenantKeys is curve.tenants. In Curve, a slice would stop programs from comparing two of those.
	TenantKeys []TenantKey

	Scheduling Scheduling
	Outputs    Outputs
	Files      Files
	Logs       Logs
	Limits     Limits
}

// A Listener is a ZeroMQ port and the peers that may use it.
type Listener struct {
	Address string         // an IP address, a host name, or * for every IPv4 address
	Port    int            // 0 picks a free port
	Allow   []netip.Prefix // source addresses; empty allows all
	// CurveKeys are the Z85 public keys that may connect. With any, Port speaks
	// CURVE, unless CurvePort is set: then that port does, and Port stays plain.
	CurveKeys []string
	CurvePort int
}

// Workers is the workers' port, and how patient the broker is with them.
type Workers struct {
	Listener
	PingInterval       time.Duration
	MaxLiveness        int           // silent intervals before a worker is dead
	MaxRequestFailures int           // failed attempts before a job fails
	Grace              time.Duration // how long jobs wait for an absent worker
}

// Monitor is the ReCodEx monitor's socket, to which the broker connects.
type Monitor struct {
	Address string
	Port    int // 0 connects to none
}

// Notifier is the frontend that gets a report of each outcome.
type Notifier struct {
	Address     string // a full URL, port included, with no trailing slash; empty for no reports
	Username    string
	Password    string
	Timeout     time.Duration // for one request
	Concurrency int           // requests at once
	OutageLimit time.Duration // how long one outage excuses internal errors
}

// Logger says what is logged, and where.
type Logger struct {
	File      string // a path without the .log suffix; empty for the terminal alone
	Level     string // a ReCodEx level name
	MaxSize   int64  // bytes in a file before it is rotated
	Rotations int    // rotated files kept
}

// The values of [Store.Engine].
const (
	EngineDisk     = "disk"
	EngineMemory   = "memory"
	EnginePostgres = "postgres"
)

// Store says where accepted jobs are kept.
type Store struct {
	Engine string
	Path   string        // the disk engine's directory
	URL    string        // the postgres engine's database
	MaxLag time.Duration // how long a new job may wait for its commit before it is rejected
	Lease  time.Duration // postgres: how long a silent leader keeps the lead
}

// History bounds the finished jobs that are kept.
type History struct {
	MaxAge   time.Duration
	MaxJobs  int
	MaxBytes int64 // of disk
	MinFree  int64 // the bytes that it leaves free on a local disk
}

// HTTP is the listener of the API, the dashboard and the metrics.
type HTTP struct {
	Address string
	Port    int    // 0 picks a free port
	Token   string // an admin's
	Tokens  []Token
	TLSCert string   // a PEM file; with TLSKey, the listener speaks HTTPS
	TLSKey  string   // a PEM file
	Hosts   []string // further names that requests may give as their Host
}

// WebSocket is the listener that speaks the ReCodEx monitor's browser protocol.
type WebSocket struct {
	Address string // empty for off
	Port    int    // 0 picks a free port
}

// Curve is the broker's own CURVE identity.
type Curve struct {
	SecretKey string // Z85
}

// Scheduling shapes the order of jobs and the choice of workers.
type Scheduling struct {
	BurstGap        time.Duration // jobs closer together than this share a tenant; 0 for off
	DefaultTimeout  time.Duration // for jobs with no timeout of their own; 0 for none
	WaitForWorker   time.Duration // for jobs with no wait_for_worker of their own; 0 rejects a job that no worker could run
	ReserveAfter    time.Duration // how long a large job is passed before a worker is kept for it
	QuarantineAfter int           // jobs in a row that failed on a worker and succeeded elsewhere; 0 for never
	QuarantineFor   time.Duration // the first quarantine; repeated ones double
	Tenants         []Tenant
	Rules           []Rule
}

// A Tenant sets the share and the caps of the tenant with that name. The name *
// stands for each tenant that is not listed.
type Tenant struct {
	Name       string
	Weight     float64 // 0 means 1
	MaxRunning int     // 0 for no cap
	MaxQueued  int     // 0 for no cap
}

// A Rule gives options to the jobs that it matches. A job's own options win over
// every rule, and an earlier rule wins over a later one.
type Rule struct {
	ID      string   // a pattern in which * is any text; empty matches all
	Headers []string // key=value headers that the job must all have
	Options []string // job options without their prefix, such as priority=-10
}

// Outputs bounds the files that jobs leave on their workers.
type Outputs struct {
	MaxBytes  int64 // of one job's output
	Retention time.Duration
}

// Limits bounds what peers can make the broker hold or do.
type Limits struct {
	FrameBytes   int64 // of one frame
	MessageBytes int64 // of one message
	Frames       int   // in one message
	Headers      int   // of one job or worker
	IDBytes      int   // of a job ID, a name or one header
	ResultBytes  int64 // of a job's result or message; the rest is cut
	QueuedJobs   int
	QueuedBytes  int64
	Classes      int // distinct requirements among live jobs
	Tenants      int // with live jobs
	Matches      int // remembered pairs of a requirement and a kind of worker that meets it; 0 for no bound
	Workers      int
	Reservations int
	NestingDepth int
	PlanJobs     int   // that one plan replays; 0 for no bound
	Waiters      int   // clients that wait for an outcome
	Subscribers  int   // on each of the events socket, the event stream and the WebSocket
	SendQueue    int   // messages kept for one peer that does not read
	SendBytes    int64 // of the large ones among them
	Reports      int   // undelivered ones, past which new jobs are rejected
	ReportBytes  int64 // of the undelivered reports, and again of the parked ones; 0 for no bound
	Parked       int   // parked reports; the oldest is dropped
	ErrorReports int   // a minute
	LogLines     int   // a second
}
