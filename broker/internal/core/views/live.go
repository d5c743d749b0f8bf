package views

import (
	"slices"
	"sort"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
)

// QueuedBefore counts the queued runs that had arrived by a time.
func (v *Views) QueuedBefore(t time.Time) int {
	queued := v.of.Table.Queued()
	return sort.Search(queued.Len(), func(i int) bool {
		_, r, _ := queued.GetAt(i)
		return !r.Request().Time().Before(t)
	})
}

// A Course is how a running run came to its worker.
type Course struct {
	Arrived, Ready time.Time
	Attempts       []records.Attempt
}

// Courses returns that for each running run.
func (v *Views) Courses() []Course {
	courses := make([]Course, 0, v.of.Table.Running().Len())
	v.of.Table.Running().Scan(func(_ uint64, r *jobs.Run) bool {
		if r.Live() {
			courses = append(courses, Course{r.Request().Time(), v.of.Ages.Ready(r), slices.Clone(r.Attempts())})
		}
		return true
	})
	return courses
}
