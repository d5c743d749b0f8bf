package worker

// A Reservation is the one that a job runs in. Its zero value stands for none.
type Reservation struct {
	Name string
	// Ended is closed when the reservation is gone. All its jobs get the same channel.
	Ended <-chan struct{}
}

// Paths returns where [Job.InputDir] and [Job.OutputDir] are, without making either. A handler
// whose job has made the output folder itself must call OutputDir afterwards, to have it kept.
func (j *Job) Paths() (inputs, output string) { return j.files.inputs.path, j.files.output.path }
