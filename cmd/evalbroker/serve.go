package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/broker"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/logging"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/setup"
	"github.com/evalbroker/evalbroker/config"
)

func serveCommand() *cobra.Command {
	return serving(&cobra.Command{
		Use:   "serve",
		Short: "Run the broker",
		Long: `Serve runs the broker until SIGTERM or SIGINT. It takes a ReCodEx broker's
config file as it is, and EVALBROKER_<SECTION>_<KEY> variables override the file.
With no file, it listens on 127.0.0.1 only and logs to the terminal.
SIGHUP reopens the log file, and reads the settings again as reload does.`,
		Example: "  evalbroker serve\n  evalbroker serve -c /etc/evalbroker/config.yml",
		GroupID: cli.GroupRun,
		Args:    cobra.NoArgs,
	})
}

// serving makes cmd run the broker. The root command does too, so that it can
// be started as the ReCodEx broker is.
func serving(cmd *cobra.Command) *cobra.Command {
	file := setup.AddConfigFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		hangups := make(chan os.Signal, 1)
		signal.Notify(hangups, syscall.SIGHUP) // Never undone, so that one during the shutdown is harmless too.
		cfg, warnings, err := file.Load()
		if err != nil {
			setup.PrintWarnings(cmd, warnings)
			return err
		}
		// A reader of stderr that goes away must not end the broker.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		log, err := logging.Open(cfg.Logger, cfg.Limits.LogLines, cmd.ErrOrStderr())
		if err != nil {
			return err
		}
		defer log.Flush()
		log.AllowChanges()
		reloads := &reloader{file: file, log: log, due: make(chan struct{}, 1)}
		go reloads.takeHangups(cmd.Context(), hangups)
		for _, warning := range warnings {
			log.Warn().Msg(warning)
		}
		if err = runBroker(cmd.Context(), cfg, log.Logger, reloads); err == nil || zerolog.GlobalLevel() == zerolog.Disabled {
			return err
		}
		// The log takes the cause to the file too, and does not wait for a blocked stderr.
		unlimited := log.Sample(nil)
		unlimited.WithLevel(zerolog.FatalLevel).Msg(err.Error())
		return cli.Exit(cli.ExitFailure, nil)
	}
	return cmd
}

func runBroker(ctx context.Context, cfg config.Config, log zerolog.Logger, reloads *reloader) error {
	b, err := broker.New(cfg, log)
	if err != nil {
		return err
	}
	reloads.serve(ctx, b)
	at := b.Endpoints()
	started := log.Info().Str("version", buildVersion()).Str("store", cfg.Store.Engine).
		Str("clients", at.Clients).Str("workers", at.Workers).Str("events", at.Events).Str("http", at.HTTP)
	if at.WebSocket != "" {
		started.Str("websocket", at.WebSocket)
	}
	started.Msg("evalbroker started")
	tellSystemd(log, daemon.SdNotifyReady)
	defer context.AfterFunc(ctx, func() { tellSystemd(log, daemon.SdNotifyStopping) })()
	if err := b.Run(ctx); err != nil {
		return err
	}
	log.Info().Msg("evalbroker stopped")
	return nil
}

// tellSystemd does nothing unless systemd asked to be told.
func tellSystemd(log zerolog.Logger, state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		log.Warn().Err(err).Msg("cannot notify systemd")
	}
}
