package worker

import "context"

// setUp calls [Config.SetUp], and says whether the worker is to go on.
func (w *Worker) setUp(ctx context.Context, dir string) (goOn bool, err error) {
	if w.config.SetUp == nil {
		return true, nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-w.stopped:
			cancel()
		case <-ctx.Done():
		}
	}()
	err = w.config.SetUp(ctx, dir)
	select {
	case <-w.stopped:
		return false, nil
	default:
		return err == nil, err
	}
}
