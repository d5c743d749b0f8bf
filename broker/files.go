package broker

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/broker/internal/admin"
	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/broker/internal/files"
	"github.com/evalbroker/evalbroker/broker/internal/files/logs"
	"github.com/evalbroker/evalbroker/broker/internal/files/port"
	"github.com/evalbroker/evalbroker/broker/internal/files/shelf"
	"github.com/evalbroker/evalbroker/broker/internal/transport"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
)

// The folders of files and logs, in store.path and under files.url.
const (
	filesFolder = "files"
	logsFolder  = "logs"
)

// A fileService is the file store, the log store and their port, for one term as the leader.
// It is opened before the jobs are recovered, and started before the loop runs.
type fileService struct {
	*files.Store
	logs      *logs.Store
	port      *port.Port
	temporary *shelf.Temporary // nil with the disk engine
}

func openFiles(cfg config.Config, leads func() bool, log zerolog.Logger) (f *fileService, err error) {
	var fileShelf, logBucket shelf.Shelf
	if cfg.Files.URL != "" {
		if fileShelf, logBucket, err = openBucket(cfg.Files); err != nil {
			return nil, err
		}
	}
	f = &fileService{}
	dir := cfg.Store.Path
	if cfg.Store.Engine != config.EngineDisk {
		if f.temporary, err = shelf.NewTemporary(); err != nil {
			return nil, fmt.Errorf("making a folder for logs: %w; set TMPDIR to a directory that this user can write to", err)
		}
		dir = f.temporary.Path()
	}
	if fileShelf == nil && cfg.Store.Engine != config.EnginePostgres {
		fileShelf = shelf.Folder(filepath.Join(dir, filesFolder))
	}
	f.logs = logs.Open(logs.Options{
		Logs: cfg.Logs, Folder: shelf.Folder(filepath.Join(dir, logsFolder)), Bucket: logBucket,
		JobAge: cfg.History.MaxAge, Leads: leads, Log: log,
	})
	f.Store = files.Open(fileShelf, cfg.Files, leads, log)
	if f.port, err = port.New(cfg, f.Store, f.logs, log); err != nil {
		return nil, errors.Join(err, f.close())
	}
	return f, nil
}

func openBucket(cfg config.Files) (files, logs shelf.Shelf, err error) {
	if files, err = shelf.NewBucket(cfg, filesFolder); err != nil {
		return nil, nil, err
	}
	logs, err = shelf.NewBucket(cfg, logsFolder)
	return files, logs, err
}

// start binds the port beside the ZeroMQ sockets, and lets files go that no job refers to.
func (f *fileService) start(sockets transport.Endpoints) error {
	clients, clientsErr := boundAddress(sockets.Clients, sockets.CurveClients)
	workers, workersErr := boundAddress(sockets.Workers, sockets.CurveWorkers)
	if err := errors.Join(clientsErr, workersErr); err != nil {
		return err
	}
	f.Start()
	return f.port.Listen(clients, workers)
}

func boundAddress(plain, curve string) (netip.Addr, error) {
	at, err := netip.ParseAddrPort(strings.TrimPrefix(cmp.Or(plain, curve), "tcp://"))
	return at.Addr().Unmap(), err
}

// DropLogs has the logs of these attempts deleted. It does not block.
func (f *fileService) DropLogs(tokens ...protocol.Token) { f.logs.Drop(tokens...) }

func (f *fileService) close() error {
	if f.port != nil {
		f.port.Close()
	}
	f.Close()
	f.logs.Close()
	if f.temporary != nil {
		return f.temporary.Remove()
	}
	return nil
}

// attemptLog finds an attempt for the route of logs.
func attemptLog(*core.Core, string, int) (admin.AttemptLog, error) {
	return admin.AttemptLog{}, errors.New("the core does not name the logs of attempts yet")
}
