package files

import (
	"io"
	"net/http"
	"time"
)

// Stall ends a transfer in which no byte moves. A transfer as a whole may take any time.
const Stall = time.Minute

// Body returns a request's body with a deadline for each read, in place of one for the whole.
func Body(w http.ResponseWriter, r *http.Request) io.Reader {
	return patientReader{r.Body, http.NewResponseController(w)}
}

type patientReader struct {
	body    io.Reader
	control *http.ResponseController
}

func (p patientReader) Read(data []byte) (int, error) {
	_ = p.control.SetReadDeadline(time.Now().Add(Stall)) // This fails only on a connection whose reads will.
	n, err := p.body.Read(data)
	if err == io.EOF {
		_ = p.control.SetReadDeadline(time.Time{}) // It would cancel the request during a long commit.
	}
	return n, err
}
