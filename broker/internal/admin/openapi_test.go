package admin

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// The bodies of real requests and answers are held to the file by the tests of the binary.
func loadOpenAPI(t *testing.T) *openapi3.T {
	t.Helper()
	doc, err := openapi3.NewLoader().LoadFromData(openAPI)
	if err == nil {
		err = doc.Validate(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return doc
}

func TestOpenAPIHasExactlyTheRoutes(t *testing.T) {
	type facts struct {
		query  string
		public bool
		roles  string
	}
	described := map[string]facts{}
	for path, item := range loadOpenAPI(t).Paths.Map() {
		for method, op := range item.Operations() {
			var query []string
			for _, p := range op.Parameters {
				if p.Value.In == "query" {
					query = append(query, p.Value.Name)
				}
			}
			described[method+" "+path] = facts{strings.Join(query, " "), op.Security != nil && len(*op.Security) == 0, fmt.Sprint(op.Extensions["x-roles"])}
		}
	}
	roles := map[trait]string{0: "<nil>", viewers: "[viewer]", submitters: "[submitter]", anyRole: "[viewer submitter]"}
	for _, rt := range start(t, nil).routes() {
		if got, ok := described[rt.pattern]; !ok || got != (facts{rt.query, rt.traits&public != 0, roles[rt.traits&anyRole]}) {
			t.Errorf("%s, with the query %q, is described (%v) as %+v", rt.pattern, rt.query, ok, got)
		}
		delete(described, rt.pattern)
	}
	for pattern := range described {
		t.Errorf("%s is described but not served", pattern)
	}
}

func TestOpenAPIHasExactlyTheFields(t *testing.T) {
	schemas := loadOpenAPI(t).Components.Schemas
	var check func(reflect.Type)
	check = func(typ reflect.Type) {
		if typ.Kind() == reflect.Pointer || typ.Kind() == reflect.Slice {
			check(typ.Elem())
		}
		if typ.Kind() != reflect.Struct || typ.PkgPath() == "time" {
			return
		}
		var fields, required []string
		for field := range typ.Fields() {
			name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
			if name == "-" {
				continue
			}
			if fields = append(fields, name); !strings.Contains(options, "omit") {
				required = append(required, name)
			}
			check(field.Type)
		}
		schema := schemas[typ.Name()]
		if schema == nil {
			t.Fatalf("%v has no schema", typ)
		}
		sorted := func(names []string) []string { return slices.Sorted(slices.Values(names)) }
		if got := slices.Sorted(maps.Keys(schema.Value.Properties)); !slices.Equal(got, sorted(fields)) {
			t.Errorf("%v has the fields %q, and its schema %q", typ, sorted(fields), got)
		}
		if got := sorted(schema.Value.Required); !slices.Equal(got, sorted(required)) {
			t.Errorf("%v always has %q, and its schema requires %q", typ, sorted(required), got)
		}
	}
	for _, body := range []any{
		api.JobPage{}, api.WorkerPage{}, api.ReportPage{}, api.Tally{}, api.Error{}, api.Overview{}, api.Class{}, api.Tenant{},
		api.Filter{}, api.Submission{}, api.Reservation{}, api.ReservationRequest{}, protocol.Event{},
		api.BatchPage{}, api.BatchSummary{}, api.BatchGraph{}, api.JobCount{}, api.Verdicts{}, api.DemandPage{},
		api.Usage{}, api.Plan{}, api.Trend{}, api.Session{},
	} {
		check(reflect.TypeOf(body))
	}
}
