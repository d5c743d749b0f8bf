package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"path/filepath"
	"strings"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/broker/internal/files"
	"github.com/evalbroker/evalbroker/broker/internal/files/backup"
	"github.com/evalbroker/evalbroker/broker/internal/files/logs"
	"github.com/evalbroker/evalbroker/broker/internal/files/port"
	"github.com/evalbroker/evalbroker/broker/internal/files/shelf"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/broker/internal/store/bolt"
	"github.com/evalbroker/evalbroker/broker/internal/transport"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
)

// A fileService is the file store, the log store and their port, for one term as the leader.
// It is opened before the jobs are recovered, and started before the loop runs.
type fileService struct {
	*files.Store
	shelf     shelf.Shelf // of the files; nil if the broker takes none
	logs      *logs.Store
	port      *port.Port
	temporary *shelf.Temporary // nil with the disk engine
}

func openFiles(cfg config.Config, leads func() bool, log zerolog.Logger) (*fileService, error) {
	lasting, err := StorePlace{cfg.Store, cfg.Files}.shelves()
	if err != nil {
		return nil, err
	}
	f := &fileService{shelf: lasting[backup.Files]}
	dir := cfg.Store.Path
	if cfg.Store.Engine != config.EngineDisk {
		if f.temporary, err = shelf.NewTemporary(); err != nil {
			return nil, fmt.Errorf("making a folder for logs: %w; set TMPDIR to a directory that this user can write to", err)
		}
		dir = f.temporary.Path()
	}
	if f.shelf == nil && cfg.Store.Engine == config.EngineMemory {
		f.shelf = shelf.Folder(filepath.Join(dir, backup.Files))
	}
	options := logs.Options{Logs: cfg.Logs, Folder: shelf.Folder(filepath.Join(dir, backup.Logs)), JobAge: cfg.History.MaxAge, Leads: leads, Log: log}
	if cfg.Files.URL != "" {
		options.Bucket = lasting[backup.Logs]
	}
	f.logs = logs.Open(options)
	f.Store = files.Open(f.shelf, cfg.Files, leads, log)
	if f.port, err = port.New(cfg, f.Store, f.logs, log); err != nil {
		return nil, errors.Join(err, f.close())
	}
	return f, nil
}

// backUp writes the records, and then the history, the files and the logs. No file goes meanwhile, so
// the backup has every one that its records refer to.
func (f *fileService) backUp(ctx context.Context, records store.Store, history backup.Source, w io.Writer) error {
	release := f.Hold()
	defer release()
	if err := bolt.WriteBackup(ctx, records, w); err != nil {
		return err
	}
	return backup.WriteAppendix(w, backup.Join(history, backup.FromShelf(ctx, f.shelf, backup.Files), backup.FromLogs(ctx, f.logs)))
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
