package protocol

import (
	"net/url"
	"time"
)

// The topics of the events socket. A message there is a topic and then an
// [Event] as JSON.
const (
	TopicJobs    = "job/"
	TopicWorkers = "worker/"
)

// JobTopic returns the topic of one job. It is no prefix of any other job's.
func JobTopic(id string) string { return TopicJobs + url.PathEscape(id) + "/" }

// An EventType says what happened.
type EventType string

// Events about a job.
const (
	JobAccepted EventType = "accepted"
	JobRejected EventType = "rejected"
	JobStarted  EventType = "started"
	JobProgress EventType = "progress"
	JobRequeued EventType = "requeued"
	JobFinished EventType = "finished"
)

// Events about workers.
const (
	WorkerJoined    EventType = "joined"
	WorkerChanged   EventType = "changed" // its resources, or whether it takes jobs
	WorkerLeft      EventType = "left"
	WorkerDied      EventType = "died"
	WorkerHeartbeat EventType = "heartbeat" // one for the whole fleet, at each tick
)

// An Event is news of a job or of workers. Events are not stored, and a slow
// subscriber misses some. Bytes that are not UTF-8 appear as U+FFFD.
type Event struct {
	Type      EventType         `json:"type"`
	Time      time.Time         `json:"time"`
	Job       string            `json:"job,omitempty"`
	Worker    string            `json:"worker,omitempty"`
	State     State             `json:"state,omitempty"` // the outcome of a finished job
	Message   string            `json:"message,omitempty"`
	Step      []string          `json:"step,omitempty"` // as in [Progress]
	Resources map[string]Amount `json:"resources,omitempty"`
	Workers   []Heartbeat       `json:"workers,omitempty"`
	Tenant    string            `json:"tenant,omitempty"` // of the job; for a rejected one, that to which its sender is bound
}

// A Heartbeat is one worker that was heard from since the last tick.
type Heartbeat struct {
	Name    string  `json:"name"`
	Running int     `json:"running"`
	Load    float64 `json:"load,omitempty"`
}

// Topic returns the topic under which the event is published.
func (e Event) Topic() string {
	if e.Job != "" {
		return JobTopic(e.Job)
	}
	return TopicWorkers + string(e.Type)
}
