package protocol

// A RejectCode says why a job was rejected, for a program to act on. Later versions may add some.
type RejectCode string

// The codes of a [Reject].
const (
	RejectInvalid     RejectCode = "invalid"      // the job is malformed, or an option is wrong
	RejectNoWorker    RejectCode = "no_worker"    // no worker could run it
	RejectFrozen      RejectCode = "frozen"       // an operator has stopped new jobs
	RejectLimit       RejectCode = "limit"        // a limit of the broker is reached
	RejectConflict    RejectCode = "conflict"     // its ID is live with another request, or a job that it needs has failed
	RejectNotFound    RejectCode = "not_found"    // a job or a reservation that it names is unknown
	RejectMissingFile RejectCode = "missing_file" // one of its files is not in the file store
	RejectUnavailable RejectCode = "unavailable"  // the broker cannot store it now
)
