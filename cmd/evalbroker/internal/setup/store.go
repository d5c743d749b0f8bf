package setup

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/broker"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
	"github.com/evalbroker/evalbroker/config"
)

const storeArgumentHelp = `

A store is a directory or a postgres:// URL, and no broker may be using it.
PGPASSWORD or ~/.pgpass keeps a database's password off the command line.
A store's files and logs are in its directory, unless a flag names their S3 bucket.
AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY then hold the bucket's keys.`

func storeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "store", Short: "Check, salvage or copy a stopped broker's store", GroupID: cli.GroupSetup}
	cmd.AddCommand(storeCheckCommand(), storeSalvageCommand(), storeCopyCommand())
	return cmd
}

func storeCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check [STORE]",
		Short: "Read a whole store and say what is wrong with it",
		Long: `Check reads every record and file, and changes nothing. It exits 1 if the store is damaged.
With no argument, it checks the store that the settings name.` + storeArgumentHelp,
		Example: "  evalbroker store check /var/lib/evalbroker\n  evalbroker store check -c /etc/evalbroker/config.yml",
		Args:    cobra.MaximumNArgs(1),
	}
	file := AddConfigFlag(cmd)
	bucket := cmd.Flags().String("files", "", "the `URL` of the store's bucket, as in files.url")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		at, err := chooseStore(file, args, *bucket)
		if err != nil {
			return err
		}
		summary, err := at.Check(cmd.Context())
		if err != nil {
			return err
		}
		if len(summary.Damage) == 0 {
			return printStoreSummary(cmd, "the store is sound:", summary)
		}
		return errors.Join(printStoreSummary(cmd, "still whole:", summary),
			errors.New("the store is damaged; `evalbroker store salvage FROM TO` copies what is whole"))
	}
	return cmd
}

func chooseStore(file *ConfigFile, args []string, bucket string) (broker.StorePlace, error) {
	switch {
	case len(args) > 0 && file.path != "":
		return broker.StorePlace{}, cli.UsageError("name a store or give --config, not both")
	case len(args) > 0:
		return parsePlace(args[0], bucket)
	case bucket != "":
		return broker.StorePlace{}, cli.UsageError("--files goes with a STORE; the settings name their own bucket in files.url")
	}
	cfg, _, err := file.Load()
	return broker.StorePlace{Store: cfg.Store, Files: cfg.Files}, err
}

// parsePlace holds a bucket's URL to the rules of files.url.
func parsePlace(store, bucket string) (broker.StorePlace, error) {
	at, err := parseStore(store)
	if err != nil {
		return broker.StorePlace{}, err
	}
	cfg := config.Default()
	cfg.Store.Engine, cfg.Files.URL = config.EngineMemory, bucket
	if err := cfg.Validate(); err != nil {
		return broker.StorePlace{}, cli.UsageError("%v", err)
	}
	return broker.StorePlace{Store: at, Files: cfg.Files}, nil
}

// parseStore never quotes its argument, which may hold a password.
func parseStore(arg string) (config.Store, error) {
	scheme, rest, isURL := strings.Cut(arg, "://")
	switch scheme = strings.ToLower(scheme); {
	case isURL && (scheme == "postgres" || scheme == "postgresql"):
		return config.Store{Engine: config.EnginePostgres, URL: scheme + "://" + rest}, nil
	case isURL || arg == "" || strings.Contains(arg, "dbname=") || strings.HasPrefix(arg, "host="):
		return config.Store{}, cli.UsageError("a store is a directory or a postgres:// URL")
	}
	return config.Store{Engine: config.EngineDisk, Path: arg}, nil
}

func storeSalvageCommand() *cobra.Command {
	return copyingStore(broker.StorePlace.SalvageTo, &cobra.Command{
		Use:   "salvage FROM TO",
		Short: "Copy what is whole from a damaged store to an empty one",
		Long: `Salvage copies every whole record and lists the damage that it left behind.
It does not change FROM. A job whose status was lost runs again.` + storeArgumentHelp,
		Example: "  evalbroker store salvage /var/lib/evalbroker /var/lib/evalbroker-salvaged",
	})
}

func storeCopyCommand() *cobra.Command {
	return copyingStore(broker.StorePlace.CopyTo, &cobra.Command{
		Use:   "copy FROM TO",
		Short: "Copy a store to an empty one, on disk or in PostgreSQL",
		Long: `Copy copies every record, or none. It does not change FROM, so start brokers
on only one of the two afterwards.` + storeArgumentHelp,
		Example: "  evalbroker store copy /var/lib/evalbroker postgres://evalbroker@db.example/evalbroker",
	})
}

func copyingStore(run func(from broker.StorePlace, ctx context.Context, to broker.StorePlace) (broker.StoreSummary, error), cmd *cobra.Command) *cobra.Command {
	cmd.Args = cobra.ExactArgs(2)
	fromBucket := cmd.Flags().String("from-files", "", "the `URL` of FROM's bucket, as in files.url")
	toBucket := cmd.Flags().String("to-files", "", "the `URL` of TO's bucket")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		from, err := parsePlace(args[0], *fromBucket)
		if err != nil {
			return err
		}
		to, err := parsePlace(args[1], *toBucket)
		if err != nil {
			return err
		}
		if from.Store == to.Store {
			return cli.UsageError("FROM and TO are the same store; name an empty one as TO")
		}
		summary, err := run(from, cmd.Context(), to)
		if err != nil {
			return err
		}
		return printStoreSummary(cmd, "copied", summary)
	}
	return cmd
}

func printStoreSummary(cmd *cobra.Command, verdict string, s broker.StoreSummary) error {
	var text strings.Builder
	for _, finding := range s.Damage {
		fmt.Fprintln(&text, "damage:", terminal.Clean(finding))
	}
	if s.LogsLeft > 0 {
		fmt.Fprintf(&text, "left behind: %s, which the postgres engine keeps only with --to-files\n", english.Plural(s.LogsLeft, "log", ""))
	}
	fmt.Fprintf(&text, "%s %s (%s, %s)", verdict,
		english.Plural(s.Records, "record", ""), english.Plural(s.Jobs, "job", ""), english.Plural(s.Reports, "report", ""))
	if s.Files+s.Logs > 0 {
		fmt.Fprintf(&text, ", %s and %s", english.Plural(s.Files, "file", ""), english.Plural(s.Logs, "log", ""))
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), &text)
	return err
}
