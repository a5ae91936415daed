package embedded

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/server/common/config"
	sqliteplugin "go.temporal.io/server/common/persistence/sql/sqlplugin/sqlite"
	"go.temporal.io/server/schema/sqlite"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/serin-rollouts/serin/internal/home"
	"github.com/serin-rollouts/serin/internal/protocol"
)

// retention is how long a rollout can be looked up after it has ended.
const retention = 365 * 24 * time.Hour

func sqlConfig(path string, pragmas map[string]string) *config.SQL {
	pragmas["mode"] = "rw"
	return &config.SQL{PluginName: sqliteplugin.PluginName, DatabaseName: asURI(path), ConnectAttributes: pragmas}
}

// asURI is for drivers that put the path into a URI as it is.
func asURI(path string) string { return (&url.URL{Path: filepath.ToSlash(path)}).EscapedPath() }

// openDatabase creates the file if it is missing.
func openDatabase(path string) (*config.SQL, error) {
	if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
		if err := createDatabase(path); err != nil {
			return nil, fmt.Errorf("create %s: %w", path, err)
		}
	} else if err := checkFormat(path); err != nil {
		return nil, err
	} else if err := checkPages(path); err != nil {
		return nil, err
	}
	// With a write-ahead log a killed process loses nothing, and no step waits for the disk.
	return sqlConfig(path, map[string]string{"journal_mode": "wal", "synchronous": "normal", "busy_timeout": "10000"}), nil
}

// createDatabase works under another name, because Temporal never repairs half a schema.
func createDatabase(path string) error {
	partial := path + ".partial"
	for _, stale := range []string{path + "-wal", path + "-shm", partial + "-journal"} { // SQLite would take them for this file's
		if err := os.Remove(stale); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	if err := os.WriteFile(partial, nil, 0o600); err != nil {
		return err
	}
	if err := writeFormat(partial); err != nil {
		return err
	}
	settings := sqlConfig(partial, map[string]string{"journal_mode": "memory", "synchronous": "off"})
	if err := sqlite.SetupSchema(settings); err != nil {
		return err
	}
	attributes := map[string]enumspb.IndexedValueType{}
	for _, name := range protocol.AttributeNames() {
		attributes[name] = enumspb.INDEXED_VALUE_TYPE_KEYWORD
	}
	namespace, err := sqlite.NewNamespaceConfig(clusterName, home.TemporalNamespace, false, attributes)
	if err != nil {
		return err
	}
	namespace.Detail.Config.Retention = durationpb.New(retention)
	if err := sqlite.CreateNamespaces(settings, namespace); err != nil {
		return err
	}
	file, err := os.OpenFile(partial, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(partial, path)
}
