package submit

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"iter"
	"maps"
	"math"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/table"
)

// A sweep is the jobs of --array or --each. It holds none of them: each pass over it makes
// them anew from the template and the items.
type sweep struct {
	template
	numbers []int64  // of an array
	source  string   // the table's name
	table   *os.File // a copy of the table, which cannot change between the passes

	total  int
	digest hash.Hash // of all that decides the jobs, but for the content of their files
}

// sweep reads and checks all jobs of --array or --each. The caller closes the sweep, also after an error.
func (f *submitFlags) sweep(cmd *cobra.Command, payload []string, local *localFiles, warn func(string)) (*sweep, error) {
	s := &sweep{digest: sha256.New()}
	typed := f.spec.typed(cmd.Flags())
	s.noteCommand(f, typed, payload)
	if typed["once"] == nil {
		typed["once"] = []string{"true"}
	}
	headers := s.takeOwnValues(typed, f.spec.headers)
	var err error
	s.spec, err = f.spec.specOf(typed, payload, local)
	s.spec.headers = headers
	if errors.Is(err, fs.ErrNotExist) && innerPlaceholder.MatchString(err.Error()) {
		err = fmt.Errorf("%w; a placeholder must be the whole path, so put the paths in a column", err)
	}
	if err == nil {
		s.base, err = f.spec.jobOf(s.spec)
	}
	if err != nil {
		return s, err
	}
	if cmd.Flags().Changed("array") {
		if s.numbers, err = parseArray(f.array); err != nil {
			return s, fmt.Errorf("--array: %w", err)
		}
	} else if err = s.copyTable(cmd, f.each, local); err != nil {
		return s, err
	}
	return s, s.check(cmd.Context(), warn)
}

// noteCommand adds the command to the digest as it was typed, so that --at 2h is the same each time.
func (s *sweep) noteCommand(f *submitFlags, typed map[string][]string, payload []string) {
	typed = maps.Clone(typed)
	delete(typed, "once")
	parent := os.Getenv("EVALBROKER_JOB_ID")
	if f.connect.Detached {
		parent = ""
	}
	fmt.Fprintf(s.digest, "%q %q %q %q\n", parent, f.spec.headers, typed, payload) // A map is printed in the order of its keys.
}

func (s *sweep) copyTable(cmd *cobra.Command, path string, local *localFiles) error {
	if path == "-" && local.usesStandardInput() {
		return errors.New("--each - takes standard input, so no job can have - as a file or as its own input")
	}
	in, err := openSource(path, cmd.InOrStdin())
	if err != nil {
		return err
	}
	defer in.Close()
	s.source, s.spec.from.dir = in.name, in.dir
	if s.table, err = namelessFile(); err != nil {
		return err
	}
	text := untilDone(cmd.Context(), in)
	defer text.Close()
	if _, err := io.Copy(s.table, text); err != nil {
		return pathError(in.name, err)
	}
	return nil
}

// items is one pass over the array or the table. Rows are numbered from 1.
func (s *sweep) items(note func(string)) iter.Seq2[item, error] {
	return func(yield func(item, error) bool) {
		for _, n := range s.numbers {
			if !yield(item{index: strconv.FormatInt(n, 10)}, nil) {
				return
			}
		}
		if s.table == nil {
			return
		}
		n := 0
		for row, err := range table.Rows(io.NewSectionReader(s.table, 0, math.MaxInt64), s.source, note) {
			n++
			if !yield(item{strconv.Itoa(n), row}, err) {
				return
			}
		}
	}
}

// check makes each job once, which counts them and finds their files.
func (s *sweep) check(ctx context.Context, warn func(string)) error {
	var problems []error
	for it, err := range s.items(func(note string) { warn(s.source + ": " + note) }) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", s.source, err))
			break
		}
		if s.total++; s.total == 1 {
			s.warnOfPlaceholders(it, warn)
		}
		fmt.Fprintln(s.digest, it.index, it.row.JSON)
		if _, err = s.job("unnamed", it); err == nil {
			continue
		} else if s.table == nil {
			return err
		}
		problems = append(problems, fmt.Errorf("%s: line %d: %w", s.source, it.row.Line, err))
		if !errors.Is(err, fs.ErrNotExist) { // Missing files are worth a list. Other problems tend to repeat on every row.
			break
		}
		if len(problems) == mostProblems {
			problems = append(problems, fmt.Errorf("%s: gave up after line %d", s.source, it.row.Line))
			break
		}
	}
	if s.total == 0 && len(problems) == 0 {
		problems = append(problems, fmt.Errorf("%s has no rows; the first line of a CSV file names its columns", s.source))
	}
	if len(problems) > 0 {
		return errors.Join(append(problems, errors.New("nothing was submitted"))...)
	}
	return nil
}

// name returns the batch's name. Without --batch, that follows from the command, the rows and
// the content of the files, which must have been uploaded.
func (s *sweep) name() string {
	if s.base.Options.Batch != "" {
		return s.base.Options.Batch
	}
	all := sha256.New()
	all.Write(s.digest.Sum(nil))
	for _, file := range s.spec.from.files.inOrder {
		fmt.Fprintln(all, file.sum)
	}
	return fmt.Sprintf("batch-%x", all.Sum(nil)[:6])
}

func (s *sweep) close() {
	if s.table != nil {
		_ = s.table.Close()
	}
}
