package submit

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/table"
	"github.com/evalbroker/evalbroker/protocol/client"
)

// An item is what sets one job of a sweep apart: its number, and its row if there is a table.
type item struct {
	index string
	row   table.Row
}

var (
	// looksLikeAColumn tells a misspelt {column} from an argument such as {} or {"a": 1}.
	looksLikeAColumn = regexp.MustCompile(`^[\pL\pN_]([\pL\pN_ .\-]*[\pL\pN_])?$`)
	// innerPlaceholder leaves out the shell's ${name}.
	innerPlaceholder = regexp.MustCompile(`(?:^|[^$])(\{([^{}]+)\})`)
)

// inBraces returns NAME for a text that is exactly {NAME}.
func inBraces(text string) (name string, ok bool) {
	if len(text) < 3 || text[0] != '{' || text[len(text)-1] != '}' {
		return "", false
	}
	return text[1 : len(text)-1], true
}

// fill replaces a text that is exactly {i} or {COLUMN}, and returns any other as it is.
func (it item) fill(text string) (string, error) {
	name, ok := inBraces(text)
	if !ok {
		return text, nil
	}
	switch i := it.row.Find(name); {
	case i >= 0 && it.row.IsNull(i):
		return "", fmt.Errorf("%s is null", text)
	case i >= 0:
		return it.row.Values[i], nil
	case name == "i":
		return it.index, nil
	case !looksLikeAColumn.MatchString(name):
		return text, nil
	case it.row.Line == 0:
		return "", fmt.Errorf("%s needs a table from --each; an array has only {i}", text)
	}
	return "", fmt.Errorf("%s names no column; the columns are {%s}", text, strings.Join(it.row.Columns, "}, {"))
}

// placeholderIn returns the first {i} or {COLUMN} anywhere in a text, if there is one.
func (it item) placeholderIn(text string) string {
	for _, found := range innerPlaceholder.FindAllStringSubmatch(text, -1) {
		if found[2] == "i" || it.row.Find(found[2]) >= 0 {
			return found[1]
		}
	}
	return ""
}

// A template is the job that the flags describe, before an item fills its placeholders.
type template struct {
	spec jobSpec    // without the files that items name
	base client.Job // the same, checked

	files []ownFile
	stdin string // a placeholder, if each job has its own standard input
}

// An ownFile is a --file NAME={COLUMN}. Its name may be empty.
type ownFile struct{ name, placeholder string }

// takeOwnFiles moves the files that each item names out of the flags' values.
func (t *template) takeOwnFiles(typed map[string][]string) {
	typed["file"] = slices.DeleteFunc(slices.Clone(typed["file"]), func(value string) bool {
		name, path, named := strings.Cut(value, "=")
		if !named {
			name, path = "", value
		}
		_, own := inBraces(path)
		if own {
			t.files = append(t.files, ownFile{name, path})
		}
		return own
	})
	if _, own := inBraces(strings.Join(typed["stdin"], "")); own {
		t.stdin, typed["stdin"] = typed["stdin"][0], nil
	}
}

// job returns an item's job in a batch.
func (t *template) job(batch string, it item) (job client.Job, err error) {
	job = t.base
	if len(t.files) > 0 || t.stdin != "" {
		if job, err = t.withOwnFiles(it); err != nil {
			return job, err
		}
	}
	job.ID, job.Payload = batch+"/"+it.index, make([]string, len(t.base.Payload))
	job.Options.Batch, job.Options.Index, job.Options.Row = batch, it.index, it.row.JSON
	for i, argument := range t.base.Payload {
		if job.Payload[i], err = it.fill(argument); err != nil {
			return job, err
		}
	}
	return job, nil
}

func (t *template) withOwnFiles(it item) (client.Job, error) {
	spec := t.spec
	spec.values = maps.Clone(spec.values)
	for _, file := range t.files {
		value, err := it.fillPath(file.placeholder)
		if err == nil {
			value, err = spec.from.file(file.name, value)
		}
		if err != nil {
			return client.Job{}, fmt.Errorf("--file %s: %w", file.placeholder, err)
		}
		spec.values["file"] = append(slices.Clip(spec.values["file"]), value)
	}
	if t.stdin != "" {
		value, err := it.fillPath(t.stdin)
		if err == nil {
			value, err = spec.from.standardInput(value)
		}
		if err != nil {
			return client.Job{}, fmt.Errorf("--stdin %s: %w", t.stdin, err)
		}
		spec.values["stdin"] = []string{value}
	}
	return spec.job()
}

func (it item) fillPath(placeholder string) (string, error) {
	path, err := it.fill(placeholder)
	if err == nil && (path == "" || path == "-") {
		err = errors.New("the row gives no path")
	}
	return path, err
}

// warnOfPlaceholders names each placeholder that is sent as it stands.
func (t *template) warnOfPlaceholders(it item, warn func(string)) {
	for _, argument := range t.base.Payload {
		if placeholder := it.placeholderIn(argument); placeholder != "" && placeholder != argument {
			warn(fmt.Sprintf("%s is not replaced inside the longer argument %.60q. Give it as an argument of its own, "+
				"or have the job read $EVALBROKER_INDEX or the file $EVALBROKER_ROW", placeholder, argument))
		}
	}
	for _, header := range slices.Concat(t.base.Headers, t.base.Options.Headers()) {
		if placeholder := it.placeholderIn(header); placeholder != "" {
			warn(fmt.Sprintf("%s is not replaced in a header or an option (%.60q). With --from, each job can have its own", placeholder, header))
		}
	}
}
