package embedded

import (
	"context"
	"database/sql"
	"fmt"

	enumspb "go.temporal.io/api/enums/v1"

	"github.com/serin-rollouts/serin/internal/home"
)

// namedByRunning looks through the histories of running workflows, where a key is in an input or in the result of Begin.
// A history's tree has the ID of its run. Temporal's own list would need a server, and lags behind these tables after a kill.
const namedByRunning = `SELECT EXISTS (
	SELECT 1 FROM current_executions AS run WHERE run.status = ?1 AND (
		EXISTS (SELECT 1 FROM history_node AS node
			WHERE node.shard_id = run.shard_id AND node.tree_id = run.run_id AND instr(node.data, ?2) > 0) OR
		EXISTS (SELECT 1 FROM buffered_events AS event WHERE event.run_id = run.run_id AND instr(event.data, ?2) > 0)))`

// tidy removes the saved connections that no running workflow has, which a killed server leaves.
func tidy(ctx context.Context, h home.Home) error {
	return h.WhileStopped(ctx, func() error {
		return h.Connections().KeepOnly(func(key string) (bool, error) { return isInUse(ctx, h, key) })
	})
}

func isInUse(ctx context.Context, h home.Home, key string) (used bool, _ error) {
	if !h.Used() {
		return false, nil
	}
	err := checkFormat(h.Database())
	if err == nil {
		err = withDatabase(h.Database(), func(database *sql.DB) error {
			return database.QueryRowContext(ctx, namedByRunning, int(enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING), []byte(key)).Scan(&used)
		})
	}
	if err != nil {
		return false, fmt.Errorf("saved credentials stay, as it is not known which rollouts run: %w", err)
	}
	return used, nil
}
