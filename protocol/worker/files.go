package worker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/filecache"
	"github.com/evalbroker/evalbroker/protocol/internal/transfer"
)

// files brings a job its files and inputs, and keeps and copies its output.
type files struct {
	scratch *scratch
	broker  *broker
	cache   *transfer.Cache
	server  *outputServer

	copies         *filecache.Cache
	mountsReadOnly bool
	removals       sync.WaitGroup
}

func openFiles(dir *workDir, broker *broker, config Config) (*files, error) {
	cache, err := transfer.OpenCache(dir.outputs, broker.send)
	if err != nil {
		return nil, err
	}
	copies := filecache.New(dir.copies, config.CacheBytes)
	scratch, err := openScratch(dir, func() { cache.ReportLosses(); copies.Doubt() })
	if err != nil {
		return nil, err
	}
	server := &outputServer{cache: cache, broker: broker, bind: config.TransferBind, advertise: config.TransferAddress}
	if server.bind != "" {
		err = server.listen(context.Background(), server.bind)
	}
	return &files{
		scratch: scratch, broker: broker, cache: cache, server: server,
		copies: copies, mountsReadOnly: config.MountsReadOnly,
	}, err
}

func (f *files) close() {
	f.server.close()
	f.removals.Wait()
}

// drop deletes an output that the broker needs no more. Its unpacked copies may take long to
// delete, so that happens beside the session.
func (f *files) drop(sum string) {
	f.cache.Drop(sum)
	f.removals.Go(f.copies.Forget(keyOutput + sum))
}

// checkDisk says why a job could not keep its files here now, even with the cache cleared.
func (f *files) checkDisk() error {
	err := f.scratch.check()
	if transfer.IsDiskFull(err) && f.copies.Clear() {
		return f.scratch.check()
	}
	return err
}

// download keeps asking for as long as the broker needs to notice a dead holder.
// Once it knows of none, the failure costs the job no attempt.
func (f *files) download(ctx context.Context, output protocol.Output) error {
	terms := f.broker.terms.Load()
	var earlier error
	for try := 0; ; try++ {
		reply, err := f.broker.ask(ctx, question{sum: output.Sum}, protocol.Locate{Sum: output.Sum})
		if err != nil {
			return err
		}
		located := reply.(protocol.Located)
		located.Output, located.Holders = output, f.broker.store.Load().Reroute(located.Holders)
		err = f.cache.Download(ctx, located)
		if errors.Is(err, transfer.ErrNoHolder) && earlier != nil {
			return fmt.Errorf("%w (before that, %w)", err, earlier)
		}
		if err == nil || errors.Is(err, transfer.ErrNoHolder) || transfer.IsLocalFault(err) || try > terms.MaxLiveness+1 {
			return err
		}
		earlier = err
		pause(ctx, terms.PingInterval)
	}
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// keepOutput returns an output that the caller must release from the cache, or zero.
func (f *files) keepOutput(ctx context.Context, job *Job, copies int) (protocol.Output, error) {
	if !job.files.output.exists() {
		return protocol.Output{}, nil
	}
	output, err := f.cache.Pack(ctx, job.files.output.path, f.broker.terms.Load().OutputBytes)
	switch {
	case errors.Is(err, transfer.ErrRefused):
		return output, err
	case err != nil:
		return output, internalOrTrouble(fmt.Errorf("storing the output: %w", err))
	case output.Sum == "" || copies <= 1:
		return output, nil
	}
	if err := f.replicate(ctx, job, output, copies); err != nil {
		f.abandon(output)
		return protocol.Output{}, internalOrTrouble(err)
	}
	return output, nil
}

// abandon releases an output that no done will name. Only the broker knows whether
// another job left the same files, so it is told, and has them dropped if not.
func (f *files) abandon(output protocol.Output) {
	f.cache.Release(output.Sum)
	f.broker.send(protocol.Have{Sums: []string{output.Sum}})
}

// replicate counts only its own pauses against the grace: not the time that the
// broker is away, nor the time that a large copy takes.
func (f *files) replicate(ctx context.Context, job *Job, output protocol.Output, copies int) error {
	terms := f.broker.terms.Load()
	holders := map[string]bool{}
	for waited := time.Duration(0); ; waited += terms.PingInterval {
		reply, err := f.broker.ask(ctx, question{replicate: true, sum: output.Sum}, protocol.Replicate{Output: output})
		if err != nil {
			return err
		}
		why := errors.New("no further worker can take one")
		for _, target := range reply.(protocol.Targets).Workers {
			if holders[target.Address] {
				continue
			}
			if err := f.cache.Push(ctx, output, target); err != nil {
				why = err
				continue
			}
			if holders[target.Address] = true; 1+len(holders) == copies {
				return nil
			}
		}
		if waited >= terms.Grace {
			return fmt.Errorf("the output has %d of %d copies (meta.copies) after workers.grace, %v: %w", 1+len(holders), copies, terms.Grace, why)
		}
		if waited == 0 {
			job.Progress(fmt.Sprintf("the output has %d of %d copies (meta.copies): %v", 1+len(holders), copies, why))
		}
		pause(ctx, terms.PingInterval)
	}
}
