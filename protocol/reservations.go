package protocol

// FeatureReservations says that a worker keeps something for each reservation. It is told the
// reservation of each job, in [Setting], and is sent [Reservations].
const FeatureReservations = "reservations"

// Reservations lists all that a worker has. It is sent when the worker joins, and whenever one of
// them ends.
type Reservations struct{ Names []string }

// Frames implements [Message].
func (m Reservations) Frames() []string { return append([]string{"reservations"}, m.Names...) }
