package setup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
	"github.com/evalbroker/evalbroker/config"
)

// defaultConfigFile is the one that the ReCodEx broker reads when it is given none.
const defaultConfigFile = "config.yml"

// A ConfigFile is the value of the --config flag.
type ConfigFile struct {
	path     string
	wasEmpty bool     // when it was last read
	warnings []string // of the first reading
}

// AddConfigFlag gives a command the --config flag.
func AddConfigFlag(cmd *cobra.Command) *ConfigFile {
	file := &ConfigFile{}
	cmd.Flags().VarP(file, "config", "c", "the config file (default "+defaultConfigFile+", if there is one)")
	cobra.CheckErr(cmd.MarkFlagFilename("config", "yml", "yaml"))
	return file
}

func (f *ConfigFile) String() string { return f.path }
func (f *ConfigFile) Type() string   { return "FILE" }

// Set refuses an empty name, so that -c "$UNSET" does not start on the defaults.
func (f *ConfigFile) Set(path string) error {
	if f.path = path; path == "" {
		return errors.New("the file name is empty")
	}
	return nil
}

// Load returns the settings, and warnings about them.
func (f *ConfigFile) Load() (config.Config, []string, error) {
	// Lstat, so that a broken link is reported rather than passed over.
	if _, err := os.Lstat(defaultConfigFile); f.path == "" && !errors.Is(err, fs.ErrNotExist) {
		f.path = defaultConfigFile
	}
	if info, err := os.Stat(f.path); err == nil && info.Mode().IsRegular() {
		f.wasEmpty = isBlank(f.path)
	}
	cfg, warnings, err := config.Load(f.path)
	f.warnings = warnings
	return cfg, warnings, err
}

// LoadAgain is Load for a broker that runs. It refuses a pipe, and a file that has been emptied as
// an editor does before it writes. Either would read as no settings, and lift every token and allow-list.
// It also refuses an unknown key that the file did not have at the start: "alow" would lift an allow-list.
func (f *ConfigFile) LoadAgain() (config.Config, []string, error) {
	switch info, err := os.Stat(f.path); {
	case err != nil: // there is no file, or config.Load says what is wrong
	case !info.Mode().IsRegular():
		return config.Config{}, nil, fmt.Errorf("%s is not a regular file, so it cannot be read again", f.path)
	case !isBlank(f.path):
		f.wasEmpty = false
	case !f.wasEmpty:
		return config.Config{}, nil, fmt.Errorf("%s is empty; for no settings, write {} in it", f.path)
	}
	cfg, warnings, err := config.Load(f.path)
	for _, warning := range warnings {
		if key, unknown := strings.CutSuffix(warning, config.UnknownKey); unknown && !slices.Contains(f.warnings, warning) {
			err = errors.Join(err, fmt.Errorf("%sunknown key; correct it or remove it", key))
		}
	}
	if err != nil {
		return config.Config{}, nil, err
	}
	return cfg, warnings, nil
}

// isBlank says whether a YAML file has nothing but space and comments.
func isBlank(path string) bool {
	text, err := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimSpace(line); line != "" && line != "---" && line[0] != '#' {
			return false
		}
	}
	return err == nil
}

// PrintWarnings prints the warnings of [ConfigFile.Load] on standard error.
func PrintWarnings(cmd *cobra.Command, warnings []string) {
	for _, warning := range warnings {
		cmd.PrintErrln("warning:", terminal.Clean(warning))
	}
}

func configCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "config", Short: "Check a broker's settings", GroupID: cli.GroupSetup}
	cmd.AddCommand(configCheckCommand())
	return cmd
}

func configCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Check the config file and the environment, without starting a broker",
		Long: `Check reads the settings as serve does, from the config file and the
EVALBROKER_<SECTION>_<KEY> variables. It opens no port and no store.
It exits 1 if a setting is wrong, and 0 otherwise, also with warnings.`,
		Example: "  evalbroker config check -c /etc/evalbroker/config.yml --show",
		Args:    cobra.NoArgs,
	}
	file := AddConfigFlag(cmd)
	show := cmd.Flags().Bool("show", false, "print every setting as the broker would use it, with secrets hidden")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, warnings, err := file.Load()
		PrintWarnings(cmd, warnings)
		if err != nil {
			return err
		}
		text := cmp.Or(file.path, "no config file") + ": the settings are valid"
		if *show {
			text = strings.TrimSpace(cfg.String())
		}
		for line := range strings.SplitSeq(text, "\n") {
			if _, err := fmt.Fprintln(cmd.OutOrStdout(), terminal.Clean(line)); err != nil {
				return err
			}
		}
		return nil
	}
	return cmd
}
