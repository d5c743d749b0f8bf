package api

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// PutFile stores a file at the broker, and returns its checksum in hex, for the options of a
// job. If content is an [io.Seeker], as a file is, it is sent only if the broker lacks it.
func (c *Client) PutFile(ctx context.Context, content io.Reader) (sum string, err error) {
	sum, size, err := checksumAndRewind(content)
	if err != nil {
		return "", err
	}
	method, path := http.MethodPost, "/files"
	if sum != "" {
		method, path = http.MethodPut, "/files/"+sum
		// The answer to a HEAD has no text, so any failure is left for the upload to explain.
		if stored, err := c.open(ctx, http.MethodHead, path, nil); err == nil {
			return sum, stored.Close()
		}
	}
	resp, err := c.exchange(ctx, method, path, &body{io.NopCloser(content), size, "application/octet-stream"})
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	file, err := decodeAnswer[struct{ SHA256 string }](resp.Body, method, path)
	return file.SHA256, err
}

// checksumAndRewind returns no checksum, and the size -1, for content that can be read only once.
func checksumAndRewind(content io.Reader) (sum string, size int64, err error) {
	seeker, ok := content.(io.Seeker)
	if !ok {
		return "", -1, nil
	}
	start, err := seeker.Seek(0, io.SeekCurrent)
	if err != nil { // It is a pipe.
		return "", -1, nil
	}
	hash := sha256.New()
	if size, err = io.Copy(hash, content); err != nil {
		return "", 0, err
	}
	_, err = seeker.Seek(start, io.SeekStart)
	return hex.EncodeToString(hash.Sum(nil)), size, err
}

// GetFile writes the stored file with a checksum, given in hex. After an error, what it wrote is useless.
func (c *Client) GetFile(ctx context.Context, sum string, w io.Writer) error {
	content, err := c.open(ctx, http.MethodGet, "/files/"+url.PathEscape(sum), nil)
	if err != nil {
		return err
	}
	defer content.Close()
	hash := sha256.New()
	if n, err := io.Copy(io.MultiWriter(w, hash), content); err != nil {
		return fmt.Errorf("the download broke off after %d bytes: %w", n, err)
	}
	if got := hex.EncodeToString(hash.Sum(nil)); !strings.HasSuffix(strings.ToLower(sum), got) {
		return fmt.Errorf("the download has the checksum %s, not %s", got, sum)
	}
	return nil
}

// A LogQuery picks a part of a job's logs. The zero value is the latest attempt's standard output so far.
type LogQuery struct {
	Attempt int // from 1
	Stderr  bool
	Offset  int64 // the Next of an earlier [Log]
	Follow  bool  // go on until the attempt ends
}

// A Log is what an attempt printed. A line marks the gap in a long one. Reading fails if the
// broker stops before the end. The caller closes it.
type Log struct {
	io.ReadCloser
	Attempt int
	// Next is the offset of what comes after this part. A followed log has none.
	Next int64
	// Unsent says that it is empty because its worker sends no logs.
	Unsent bool
}

// Log opens a log of the latest run of a job.
func (c *Client) Log(ctx context.Context, id string, q LogQuery) (*Log, error) {
	path := jobPath(id, "/logs") + fmt.Sprintf("&offset=%d&follow=%t", q.Offset, q.Follow)
	if q.Attempt != 0 {
		path += "&attempt=" + strconv.Itoa(q.Attempt)
	}
	if q.Stderr {
		path += "&stream=stderr"
	}
	resp, err := c.exchange(ctx, http.MethodGet, path, nil) //nolint:bodyclose // The caller closes the Log.
	if err != nil {
		return nil, err
	}
	log := &Log{ReadCloser: resp.Body, Unsent: resp.Header.Get("Evalbroker-Log-Unsent") == "true"}
	log.Attempt, _ = strconv.Atoi(resp.Header.Get("Evalbroker-Log-Attempt"))
	log.Next, err = strconv.ParseInt(resp.Header.Get("Evalbroker-Log-Offset"), 10, 64)
	if err != nil && !q.Follow {
		return nil, errors.Join(errors.New("the log came without its header Evalbroker-Log-Offset, which a proxy may have removed"), log.Close())
	}
	return log, nil
}
