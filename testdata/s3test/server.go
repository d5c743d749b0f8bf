// Package s3test runs a real S3 service, SeaweedFS, on loopback for tests. It is here
// because the tests of both broker and cmd import it, and they share no internal folder.
package s3test

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/evalbroker/evalbroker/testdata/pgtest"
)

// The keys that the service takes. No message should hold the secret.
const (
	AccessKey = "evalbroker"
	SecretKey = "not-for-the-log"
)

// Start runs the service as long as the test, and returns the URL of an empty bucket. It
// skips the test unless the program weed is on the PATH, or S3TEST_WEED names it.
func Start(t testing.TB) (bucketURL string) {
	t.Helper()
	program, err := exec.LookPath(cmp.Or(os.Getenv("S3TEST_WEED"), "weed"))
	if err != nil && os.Getenv("S3TEST_WEED") == "" {
		t.Skip("this test needs SeaweedFS: install it, as from conda-forge, and put weed on the PATH or in S3TEST_WEED")
	} else if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	host := fmt.Sprint("127.0.0.1:", pgtest.FreePort(t))
	cmd := exec.Command(program, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.raftHashicorp", "-master.electionTimeout=500ms", "-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0",
		"-s3", "-s3.port="+host[strings.LastIndex(host, ":")+1:], "-s3.port.iceberg=0", "-s3.config=s3.json",
		"-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock")
	for _, port := range []string{"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc"} {
		cmd.Args = append(cmd.Args, fmt.Sprintf("-%s=%d", port, pgtest.FreePort(t)))
	}
	users := fmt.Sprintf(`{"identities": [{"name": "test", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin"]}]}`, AccessKey, SecretKey)
	if err := os.WriteFile(filepath.Join(dir, "s3.json"), []byte(users), 0o600); err != nil {
		t.Fatal(err)
	}
	var output bytes.Buffer
	cmd.Dir, cmd.Stderr = dir, &output
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		if t.Failed() {
			t.Logf("SeaweedFS wrote:\n%s", output.Bytes()[max(0, output.Len()-1500):])
		}
	})
	if err := awaitBucket(t.Context(), host, "test"); err != nil {
		t.Fatalf("SeaweedFS did not start: %v", err)
	}
	return "http://" + host + "/test"
}

// awaitBucket returns once a new bucket has taken an object.
func awaitBucket(ctx context.Context, host, bucket string) error {
	client, err := minio.New(host, &minio.Options{Creds: credentials.NewStaticV4(AccessKey, SecretKey, ""), MaxRetries: 1})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for ; ; time.Sleep(100 * time.Millisecond) {
		_ = client.MakeBucket(ctx, bucket, minio.MakeBucketOptions{}) // An earlier try may have made it.
		_, err := client.PutObject(ctx, bucket, "probe", bytes.NewReader(make([]byte, 4096)), 4096, minio.PutObjectOptions{})
		if err == nil || ctx.Err() != nil {
			return err
		}
	}
}
