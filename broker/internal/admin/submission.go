package admin

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

var knownOptions = protocol.KnownOptions()

// submissionBody is a struct with a raw JSON field for each of knownOptions, in their order,
// and then the fields of [api.Submission]. A new option thus gets its key with no change here.
var submissionBody = func() reflect.Type {
	var fields []reflect.StructField
	for i, option := range knownOptions {
		fields = append(fields, reflect.StructField{
			Name: fmt.Sprint("Option", i), Type: reflect.TypeFor[json.RawMessage](), Tag: reflect.StructTag(`json:"` + option.Name + `"`),
		})
	}
	return reflect.StructOf(slices.AppendSeq(fields, reflect.TypeFor[api.Submission]().Fields()))
}()

func readSubmission(r *http.Request) (protocol.Eval, error) {
	data, err := readBody(r)
	if err != nil {
		return protocol.Eval{}, err
	}
	if len(trimJSON(data)) == 0 {
		return protocol.Eval{}, invalid(`the body is empty; want a job such as {"id": "j", "payload": ["echo hi"]}`)
	}
	return parseSubmission(data)
}

// parseSubmission turns the keys of a job's options into headers. A job with no ID gets one, but
// an empty ID is refused, since that is what a script's unset variable makes.
func parseSubmission(data []byte) (protocol.Eval, error) {
	body := reflect.New(submissionBody).Elem()
	body.FieldByName("ID").SetString("job-" + strings.ToLower(rand.Text()[:20]))
	if err := decodeJSON(data, body.Addr().Interface()); err != nil {
		return protocol.Eval{}, err
	}
	eval := protocol.Eval{
		ID:      body.FieldByName("ID").String(),
		Headers: body.FieldByName("Headers").Interface().([]string),
		Payload: body.FieldByName("Payload").Interface().([]string),
	}
	for i, option := range knownOptions {
		data := body.Field(i).Bytes()
		if data == nil {
			continue
		}
		values, err := option.ReadJSON(data)
		if err != nil {
			return eval, invalid("the body's %s: %.200v", option.Name, err)
		}
		for _, value := range values {
			eval.Headers = append(eval.Headers, option.Header(value))
		}
	}
	if err := eval.Validate(); err != nil {
		return eval, invalid("%v", err)
	}
	return eval, nil
}
