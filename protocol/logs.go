package protocol

// InlineLogBytes bounds each stream of a [Log]. A worker uploads a longer one to the file store.
const InlineLogBytes = 4 << 10

// A Log is what a short attempt printed. It travels in the [Done], so that the attempt costs
// no upload. The zero value is an attempt that printed nothing.
type Log struct {
	Stdout, Stderr string
	// Uploaded says that the log is in the file store instead, under the attempt's token.
	Uploaded bool
}

// appendFields does not repeat a standard output that is also the result.
func (l Log) appendFields(frames []string, result string) []string {
	if l.Stdout != "" && l.Stdout == result {
		frames = append(frames, "log.stdout_is=result")
	} else {
		frames = appendField(frames, "log.stdout", l.Stdout)
	}
	return appendField(appendField(frames, "log.stderr", l.Stderr), "log.uploaded", l.Uploaded)
}

func (l *Log) read(key, value, result string) {
	switch key {
	case "log.stdout_is":
		l.Stdout = result
	case "log.stdout":
		l.Stdout = value
	case "log.stderr":
		l.Stderr = value
	case "log.uploaded":
		l.Uploaded = value == "true"
	}
}
