package broker

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/broker/internal/store/bolt"
	"github.com/evalbroker/evalbroker/broker/internal/store/postgres"
	"github.com/evalbroker/evalbroker/broker/internal/store/storetest"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/testdata/pgtest"
)

// The requests fill more than one of an import's statements.
var storeSample = slices.Concat(storetest.Requests(1, 50, 100_000), []store.Record{
	{Kind: store.Request, Key: 60, Value: "the one"},
	{Kind: store.Status, Key: 60, Value: "done"},
	{Kind: store.Report, Key: 1, Value: "report"},
})

func newDiskStore(t *testing.T) config.Store {
	return config.Store{Engine: config.EngineDisk, Path: filepath.Join(t.TempDir(), "store")}
}

func usingStore(t *testing.T, at config.Store, use func(store.Store)) {
	t.Helper()
	var s store.Store
	var err error
	if at.Engine == config.EnginePostgres {
		var db *postgres.DB
		if db, err = postgres.Open(t.Context(), at.URL, time.Hour, zerolog.Nop()); err == nil {
			s, err = db.Lead(t.Context())
		}
	} else {
		s, err = openStore(t.Context(), StorePlace{Store: at})
	}
	if err != nil {
		t.Fatal(err)
	}
	use(s)
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
}

func expectCopyRefused(t *testing.T, from, to config.Store, want string) {
	t.Helper()
	if _, err := CopyStore(t.Context(), from, to); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("copy from %s to %s: %v, want %q", from.Engine, to.Engine, err, want)
	}
}

func TestCopyStoreEitherWay(t *testing.T) {
	server := pgtest.Start(t)
	from := newDiskStore(t)
	usingStore(t, from, func(s store.Store) { storetest.Commit(t, s, storeSample...) })
	database := config.Store{Engine: config.EnginePostgres, URL: server.NewDatabase(t)}
	expectCopyRefused(t, database, newDiskStore(t), "holds no evalbroker store")
	expectCopyRefused(t, newDiskStore(t), database, "no such file")
	expectCopyRefused(t, config.Store{Engine: config.EngineMemory}, database, "only the disk and postgres engines")
	for _, to := range []config.Store{database, newDiskStore(t)} {
		usingStore(t, from, func(store.Store) { expectCopyRefused(t, from, to, "in use by") })
		usingStore(t, to, func(store.Store) { expectCopyRefused(t, from, to, "in use by") })
		got, err := CopyStore(t.Context(), from, to)
		if want := (StoreSummary{Records: 53, Jobs: 51, Reports: 1}); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("copy to %s: %+v, %v; want %+v", to.Engine, got, err, want)
		}
		expectCopyRefused(t, from, to, store.ErrNotEmpty.Error())
		usingStore(t, to, func(s store.Store) { storetest.Expect(t, s, storeSample...) })
		from = to
	}

	// A copy that fails at its very end leaves nothing in the target.
	spoilTheOne(t, from)
	database.URL = server.NewDatabase(t)
	for _, to := range []config.Store{database, newDiskStore(t)} {
		expectCopyRefused(t, from, to, "damaged")
		usingStore(t, to, func(s store.Store) { storetest.Expect(t, s) })
	}
}

func spoilTheOne(t *testing.T, at config.Store) []byte {
	t.Helper()
	path := filepath.Join(at.Path, bolt.FileName)
	data, err := os.ReadFile(path)
	data = bytes.ReplaceAll(data, []byte("the one"), []byte("spoiled"))
	if err := errors.Join(err, os.WriteFile(path, data, 0o600)); err != nil {
		t.Fatal(err)
	}
	return data
}

func TestSalvageStoreKeepsWhatIsWhole(t *testing.T) {
	from, to := newDiskStore(t), newDiskStore(t)
	usingStore(t, from, func(s store.Store) { storetest.Commit(t, s, storeSample...) })
	before := spoilTheOne(t, from)
	want := StoreSummary{Records: 51, Jobs: 50, Reports: 1, Damage: []string{
		"request 60 fails its checksum", "store.db should hold 53 records, and 52 are whole", "status 60 has lost its request",
	}}
	if got, err := CheckStore(t.Context(), from); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("check: %+v, %v; want %+v", got, err, want)
	}
	if got, err := SalvageStore(t.Context(), from, to); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("salvage: %+v, %v; want %+v", got, err, want)
	}
	usingStore(t, to, func(s store.Store) { storetest.Expect(t, s, slices.Delete(slices.Clone(storeSample), 50, 52)...) })
	if after, err := os.ReadFile(filepath.Join(from.Path, bolt.FileName)); err != nil || !bytes.Equal(before, after) {
		t.Errorf("the damaged store was changed: %v", err)
	}
}
