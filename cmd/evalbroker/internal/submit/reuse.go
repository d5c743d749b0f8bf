package submit

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/client"
)

// reusePatience is how long a job is held back for the sake of a warning.
const reusePatience = 2 * time.Second

// warnOfReuse says if a job will replace a finished one. The answer may have to come from the
// broker's archive, so the question has a connection of its own, on which no job waits behind it.
func (f *submitFlags) warnOfReuse(ctx context.Context, job client.Job, warn func(string)) {
	if job.ID == "" || job.Options.Once {
		return
	}
	silent := &cobra.Command{}
	silent.SetErr(io.Discard)
	c, err := f.connect.Open(silent)
	if err != nil {
		return // The submission meets the same error, and reports it.
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(ctx, reusePatience)
	defer cancel()
	state, _ := c.State(ctx, job.ID)
	if state == protocol.Succeeded || state == protocol.Failed || state == protocol.Cancelled {
		warn(fmt.Sprintf("the job %s has finished (%s). A new run takes its place and replaces its result, which --once would prevent", job.ID, state))
	}
}
