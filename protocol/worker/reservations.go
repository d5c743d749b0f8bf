package worker

import "slices"

// A Reservation is the one that a job runs in. Its zero value stands for none.
type Reservation struct {
	Name string
	// Ended is closed when the reservation is gone. All its jobs get the same channel.
	Ended <-chan struct{}
}

// reservations has, by name, those that have had a job on this worker and have not ended.
type reservations map[string]chan struct{}

func (rs *reservations) join(name string) Reservation {
	if name == "" {
		return Reservation{}
	}
	if *rs == nil {
		*rs = reservations{}
	}
	if (*rs)[name] == nil {
		(*rs)[name] = make(chan struct{})
	}
	return Reservation{name, (*rs)[name]}
}

// keepOnly ends all but those that the broker has listed.
func (rs *reservations) keepOnly(names []string) {
	for name, ended := range *rs {
		if !slices.Contains(names, name) {
			close(ended)
			delete(*rs, name)
		}
	}
}
