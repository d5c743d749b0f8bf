package records

import "github.com/evalbroker/evalbroker/broker/internal/codec"

// Extras are the fields that format 1 did not have. They follow a status, and only
// those that are set are stored: each as its tag, the index of its attempt, and its value.
// The tags are part of the store's format.
const (
	tagSoleName = 1
	tagAddress  = 2
)

func (s *Status) encodeExtras(w *codec.Writer) {
	for i := range s.Attempts {
		a := &s.Attempts[i]
		if a.SoleName {
			w.Uint(tagSoleName)
			w.Uint(uint64(i))
		}
		if a.Address != "" {
			w.Uint(tagAddress)
			w.Uint(uint64(i))
			w.Text(a.Address)
		}
	}
}

// decodeExtras says whether every extra is a known one, of an attempt that exists.
func (s *Status) decodeExtras(r *codec.Reader) bool {
	for r.Rest() != "" {
		tag, i := r.Uint(), r.Uint()
		if i >= uint64(len(s.Attempts)) {
			return false
		}
		switch a := &s.Attempts[i]; tag {
		case tagSoleName:
			a.SoleName = true
		case tagAddress:
			a.Address = r.Text()
		default:
			return false
		}
	}
	return true
}
