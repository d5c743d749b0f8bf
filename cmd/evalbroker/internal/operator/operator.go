// Package operator holds the commands that inspect and steer a running broker. They use
// the HTTP API, and no ZeroMQ port.
package operator

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// The further exit codes of the operator commands.
const (
	exitNotFound    = 3
	exitConflict    = 4 // the broker's state or a limit forbids it
	exitUnavailable = 5 // no broker answers, or none leads
	exitDenied      = 6
	exitTimeout     = 7
)

// An operator is one command's way to the HTTP API and to its own output.
type operator struct {
	urls      []string
	tokenFile string
	caFile    string
	timeout   time.Duration
	json      bool

	client      *api.Client
	out, errOut io.Writer
}

// An operation is what an operator command does once it can reach the broker.
type operation func(ctx context.Context, o *operator, args []string) error

// operate gives a command the shared flags and exit codes. With no Args, it takes no arguments.
func operate(cmd *cobra.Command, complete completer, run operation) *cobra.Command {
	o := &operator{}
	o.register(cmd)
	flags := cmd.Flags()
	flags.DurationVar(&o.timeout, "timeout", 0, "give up after this long (default 5s for the broker to answer at all, then no limit)")
	flags.BoolVar(&o.json, "json", false, "print JSON")

	cmd.GroupID = cli.GroupOperate
	if cmd.Args == nil {
		cmd.Args, cmd.ValidArgsFunction = cobra.NoArgs, cobra.NoFileCompletions
	}
	if complete != nil {
		cmd.ValidArgsFunction = o.completion(complete)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		o.out, o.errOut = cmd.OutOrStdout(), cmd.ErrOrStderr()
		return o.run(cmd.Context(), run, args)
	}
	return cmd
}

// register adds the flags that say how to reach the broker.
func (o *operator) register(cmd *cobra.Command) {
	urls := cmp.Or(strings.TrimSpace(os.Getenv("EVALBROKER_URL")), "http://127.0.0.1:9659")
	flags := cmd.Flags()
	flags.StringSliceVar(&o.urls, "url", strings.Split(urls, ","), "`URL` of the broker's HTTP port; repeat it for standby brokers ($EVALBROKER_URL)")
	flags.StringVar(&o.tokenFile, "token-file", "", "`file` that holds the broker's http.token (default $EVALBROKER_HTTP_TOKEN)")
	flags.StringVar(&o.caFile, "ca-file", "", "PEM `file` of the certificates to trust for HTTPS (default the system's)")
}

// Remote gives a command of another package the flags that reach the HTTP API. What it returns
// runs a function with a client, and gives its error the exit code of an operator command.
func Remote(cmd *cobra.Command) func(use func(context.Context, *api.Client) error) error {
	o := &operator{}
	o.register(cmd)
	return func(use func(context.Context, *api.Client) error) error {
		return o.run(cmd.Context(), func(ctx context.Context, o *operator, _ []string) error { return use(ctx, o.client) }, nil)
	}
}

func (o *operator) run(ctx context.Context, run operation, args []string) error {
	if err := o.connect(); err != nil {
		return cli.UsageError("%w", err)
	}
	defer o.client.HTTP.CloseIdleConnections()
	if o.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, o.timeout)
		defer cancel()
	}
	err := run(ctx, o, args)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return cli.Exit(exitTimeout, fmt.Errorf("--timeout %v has passed: %w", o.timeout, err))
	}
	return withExitCode(err)
}

func (o *operator) connect() error {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	o.client = &api.Client{HTTP: &http.Client{Transport: transport}}
	if len(o.urls) == 0 {
		return errors.New("--url is empty: want the broker's HTTP port, such as http://127.0.0.1:9659")
	}
	for _, given := range o.urls {
		text := strings.TrimSpace(given)
		if !strings.Contains(text, "://") {
			text = "http://" + text
		}
		u, err := url.Parse(text)
		if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
			return fmt.Errorf("--url %q: want the broker's HTTP port, such as http://127.0.0.1:9659", given)
		}
		o.client.URLs = append(o.client.URLs, u.Scheme+"://"+u.Host+strings.TrimSuffix(strings.TrimRight(u.EscapedPath(), "/"), "/api/v1"))
	}
	if len(o.urls) == 1 && o.timeout == 0 { // among several, the search for the leader has a limit already
		o.client.HTTP.Transport = &knocker{Transport: transport, base: o.client.URLs[0]}
	}
	if o.caFile != "" {
		pem, err := os.ReadFile(o.caFile)
		if err != nil {
			return fmt.Errorf("--ca-file: %w", err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(strings.TrimPrefix(string(pem), "\ufeff"))) {
			return fmt.Errorf("--ca-file: %s holds no PEM certificate", o.caFile)
		}
	}
	return o.readToken()
}

func (o *operator) readToken() error {
	token := os.Getenv("EVALBROKER_HTTP_TOKEN")
	file := o.tokenFile
	if token == "" {
		file = cmp.Or(file, os.Getenv("EVALBROKER_HTTP_TOKEN_FILE"))
	}
	if file != "" {
		text, err := os.ReadFile(file)
		if err != nil {
			return fmt.Errorf("--token-file: %w", err)
		}
		token = string(text)
	}
	o.client.Token = strings.TrimSpace(strings.TrimPrefix(token, "\ufeff"))
	if strings.ContainsFunc(o.client.Token, func(r rune) bool { return r < ' ' }) {
		return fmt.Errorf("%s: want the token alone, as one line of UTF-8", cmp.Or(file, "EVALBROKER_HTTP_TOKEN"))
	}
	return nil
}

func withExitCode(err error) error {
	if cli.HasExitCode(err) || errors.Is(err, context.Canceled) {
		return err
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return cli.Exit(exitDenied, fmt.Errorf("%w\nGive the certificate or its authority with --ca-file", err))
	}
	if _, unreachable := errors.AsType[*url.Error](err); unreachable {
		return cli.Exit(exitUnavailable, fmt.Errorf("%w\nCheck that the broker runs, and that --url is its HTTP port", err))
	}
	refusal, ok := errors.AsType[*api.Error](err)
	if !ok {
		return err
	}
	switch refusal.Status {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge:
		return cli.Exit(cli.ExitUsage, err)
	case http.StatusUnauthorized:
		return cli.Exit(exitDenied, fmt.Errorf("%w\nSet EVALBROKER_HTTP_TOKEN or --token-file", err))
	case http.StatusForbidden:
		return cli.Exit(exitDenied, err)
	case http.StatusNotFound, http.StatusGone:
		return cli.Exit(exitNotFound, err)
	case http.StatusConflict, http.StatusTooManyRequests:
		return cli.Exit(exitConflict, err)
	case http.StatusServiceUnavailable:
		return cli.Exit(exitUnavailable, err)
	}
	return err
}
