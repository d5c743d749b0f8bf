package config

import (
	"errors"
	"net/url"
	"strings"
	"time"
)

// Files is the broker's file store, and the port on which clients and workers reach it.
type Files struct {
	// URL names an S3 bucket, as in https://s3.example/bucket/prefix. With none, files are in [Store.Path].
	URL       string
	Region    string // empty asks the service
	AccessKey string // empty takes AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY from the environment
	SecretKey string

	Port    int    // 0 picks a free port
	Address string // the host or host:port that peers are told; empty for the one that is bound

	MaxBytes  int64         // of one file
	MaxTotal  int64         // bytes of all files
	Retention time.Duration // of a file that no job refers to
}

// Logs bounds what is kept of the standard output and error of attempts.
type Logs struct {
	MaxBytes int64 // of one stream: half from its start, and half from its end
	MaxTotal int64 // bytes of all logs
	MaxAge   time.Duration
}

func (f *Files) settings() []setting {
	return []setting{
		{"files.url", text(&f.URL, optional(checkBucketURL))},
		{"files.region", text(&f.Region, nil)},
		{"files.access_key", secret(text(&f.AccessKey, nil))},
		{"files.secret_key", secret(text(&f.SecretKey, nil))},
		{"files.port", port(&f.Port)},
		{"files.address", text(&f.Address, optional(checkHostHeader))},
		{"files.max_bytes", size(&f.MaxBytes, 1)},
		{"files.max_total", size(&f.MaxTotal, 1)},
		{"files.retention", duration(&f.Retention, time.Second)},
	}
}

func (l *Logs) settings() []setting {
	return []setting{
		{"logs.max_bytes", size(&l.MaxBytes, 1<<10)},
		{"logs.max_total", size(&l.MaxTotal, 1)},
		{"logs.max_age", duration(&l.MaxAge, time.Second)},
	}
}

// checkBucketURL never quotes the URL, in which someone may have put a key.
func checkBucketURL(s string) error {
	u, err := url.Parse(s)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.Trim(u.Path, "/") == "":
		return errors.New("want the service and the bucket, as in https://s3.eu-west-1.amazonaws.com/BUCKET or http://s3.example:8333/BUCKET/PREFIX")
	case u.User != nil || strings.ContainsAny(s, "?#"):
		return errors.New("it must have no user, ? or #; the keys go in files.access_key and files.secret_key")
	}
	return nil
}
