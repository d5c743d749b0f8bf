package shelf

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/evalbroker/evalbroker/config"
)

// largestPut is what S3 takes in one request. Such an upload leaves no parts behind if it breaks off.
const largestPut = 5 << 30

// A Bucket is a shelf under one prefix of an S3 bucket.
type Bucket struct {
	client       *minio.Client
	name, prefix string
}

// NewBucket returns the shelf in a folder under files.url. It sends no request.
func NewBucket(cfg config.Files, folder string) (*Bucket, error) {
	at, err := url.Parse(cfg.URL)
	if err != nil {
		return nil, errors.New("files.url: it is not a URL")
	}
	keys := credentials.NewEnvAWS()
	if cfg.AccessKey != "" {
		keys = credentials.NewStaticV4(cfg.AccessKey, cfg.SecretKey, "")
	}
	client, err := minio.New(at.Host, &minio.Options{Creds: keys, Secure: at.Scheme == "https", Region: cfg.Region, MaxRetries: 3})
	if err != nil {
		return nil, fmt.Errorf("files.url: %w", err)
	}
	name, prefix, _ := strings.Cut(strings.Trim(at.Path, "/"), "/")
	return &Bucket{client, name, path.Join(prefix, folder) + "/"}, nil
}

func (b *Bucket) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case minio.ToErrorResponse(err).Code == minio.NoSuchKey:
		return fs.ErrNotExist
	}
	return fmt.Errorf("the bucket %s of files.url: %w", b.name, err)
}

// Draft gathers the object in a temporary file, so that only checked content reaches the
// bucket and a request can be repeated. Without a name, the file cannot outlast a crash.
func (b *Bucket) Draft() (Draft, error) {
	file, err := os.CreateTemp("", "evalbroker-upload-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &bucketDraft{file: file, bucket: b}, nil
}

type bucketDraft struct {
	file   *os.File
	size   int64
	bucket *Bucket
}

func (d *bucketDraft) Write(p []byte) (int, error) {
	n, err := d.file.Write(p)
	d.size += int64(n)
	return n, err
}

func (d *bucketDraft) Commit(ctx context.Context, name string) error {
	b := d.bucket
	options := minio.PutObjectOptions{DisableMultipart: d.size <= largestPut}
	_, err := b.client.PutObject(ctx, b.name, b.prefix+name, io.NewSectionReader(d.file, 0, d.size), d.size, options)
	return b.explain(err)
}

func (d *bucketDraft) Close() { _ = d.file.Close() }

// Open implements [Shelf].
func (b *Bucket) Open(ctx context.Context, name string) (io.ReadCloser, int64, error) {
	content, info, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, b.prefix+name, minio.GetObjectOptions{})
	return content, info.Size, b.explain(err)
}

// Delete implements [Shelf].
func (b *Bucket) Delete(ctx context.Context, name string) error {
	return unlessMissing(b.explain(b.client.RemoveObject(ctx, b.name, b.prefix+name, minio.RemoveObjectOptions{})))
}

// List implements [Shelf].
func (b *Bucket) List(ctx context.Context) (objects []Object, err error) {
	for info := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.prefix, Recursive: true}) {
		if info.Err != nil {
			return nil, b.explain(info.Err)
		}
		objects = append(objects, Object{strings.TrimPrefix(info.Key, b.prefix), info.Size, info.LastModified})
	}
	return objects, ctx.Err()
}

// Tidy implements [Shelf].
func (b *Bucket) Tidy(ctx context.Context) (err error) {
	for upload := range b.client.ListIncompleteUploads(ctx, b.name, b.prefix, true) {
		if upload.Err == nil {
			upload.Err = minio.Core{Client: b.client}.AbortMultipartUpload(ctx, b.name, upload.Key, upload.UploadID)
		}
		err = errors.Join(err, b.explain(upload.Err))
	}
	return err
}
