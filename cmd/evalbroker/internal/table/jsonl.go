package table

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/jsonobject"
)

// readJSONLines reads one object a line. The objects need not have the same keys.
func readJSONLines(in io.Reader, emit func(Row) bool) error {
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, rowBytes)
	line := 1
	for ; lines.Scan(); line++ {
		text := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff"))) // where files were joined
		if len(text) == 0 {
			continue
		}
		row, err := parseObject(text)
		if err != nil {
			return onLine(line, err)
		}
		row.Line = line
		if !emit(row) {
			return nil
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return onLine(line, errLongRow)
	}
	return lines.Err()
}

func parseObject(text []byte) (row Row, err error) {
	if err := checkText(string(text)); err != nil {
		return row, err
	}
	if text[0] == '[' || string(text) == "{" || text[0] != '{' && json.Valid(text) {
		return row, errors.New(`want one whole object a line, such as {"model": "a", "seed": 1}; jq -c writes that`)
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, text); err != nil {
		return row, fmt.Errorf("not a JSON object: %w", jsonobject.ExplainSyntax(err, text))
	}
	members, err := jsonobject.Members(compact.Bytes(), func(key string) string { return key })
	if err != nil {
		return row, err
	}
	row.JSON = compact.String()
	for i, m := range members {
		value := string(m.Value)
		if value == "null" {
			row.nulls = append(row.nulls, i)
		} else if value[0] == '"' {
			_ = json.Unmarshal(m.Value, &value) // It is a valid string.
		}
		row.Columns, row.Values = append(row.Columns, m.Key), append(row.Values, value)
	}
	return row, nil
}
