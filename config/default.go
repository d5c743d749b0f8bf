package config

import (
	"os"
	"path/filepath"
	"time"
)

const loopback = "127.0.0.1"

// Default returns the settings of a broker that has no config file: every
// listener on 127.0.0.1, and logs on the terminal.
func Default() Config {
	return Config{
		Clients: Listener{Address: loopback, Port: 9658},
		Workers: Workers{
			Listener:           Listener{Address: loopback, Port: 9657},
			PingInterval:       time.Second,
			MaxLiveness:        4,
			MaxRequestFailures: 3,
			Grace:              time.Minute,
		},
		Events:   Listener{Address: loopback, Port: 9660},
		Monitor:  Monitor{Address: loopback, Port: 7894},
		Notifier: Notifier{Timeout: 30 * time.Second, Concurrency: 16, OutageLimit: 15 * time.Minute},
		Logger:   Logger{Level: "info", MaxSize: 1 << 20, Rotations: 3},
		Store:    Store{Engine: EngineDisk, Path: stateDirectory(), MaxLag: 800 * time.Millisecond, Lease: 3 * time.Second},
		History:  History{MaxAge: 30 * 24 * time.Hour, MaxJobs: 10_000_000, MaxBytes: 20 << 30, MinFree: 1 << 30},
		HTTP:     HTTP{Address: loopback, Port: 9659},
		Scheduling: Scheduling{
			ReserveAfter:    5 * time.Second,
			QuarantineAfter: 3,
			QuarantineFor:   time.Minute,
		},
		Outputs: Outputs{MaxBytes: 4 << 30, Retention: 24 * time.Hour},
		Files:   Files{MaxBytes: 4 << 30, MaxTotal: 20 << 30, Retention: 7 * 24 * time.Hour},
		Logs:    Logs{MaxBytes: 4 << 20, MaxTotal: 2 << 30, MaxAge: 7 * 24 * time.Hour},
		Limits: Limits{
			FrameBytes:   1 << 20,
			MessageBytes: 4 << 20,
			Frames:       32_768,
			Headers:      16_384,
			IDBytes:      1024,
			ResultBytes:  256 << 10,
			QueuedJobs:   5_000_000,
			QueuedBytes:  4 << 30,
			Classes:      50_000,
			Tenants:      100_000,
			Matches:      500_000,
			Workers:      50_000,
			Reservations: 10_000,
			NestingDepth: 8,
			PlanJobs:     250_000,
			Waiters:      100_000,
			Subscribers:  1000,
			SendQueue:    10_000,
			SendBytes:    64 << 20,
			Reports:      1_000_000,
			ReportBytes:  256 << 20,
			Parked:       10_000,
			ErrorReports: 10,
			LogLines:     1000,
		},
	}
}

func stateDirectory() string {
	if dirs := filepath.SplitList(os.Getenv("STATE_DIRECTORY")); len(dirs) > 0 {
		return dirs[0]
	}
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "evalbroker")
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, ".local", "state", "evalbroker")
}
