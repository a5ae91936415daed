package embedded

import (
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/serin-rollouts/serin/internal/home"
	"github.com/serin-rollouts/serin/internal/words"
)

const (
	// applicationID is "SERN".
	applicationID = 0x5345524e
	// Checking every page of a larger file would hold up the command that starts the server.
	maxCheckedBytes = 256 << 20
)

// checkFormat reads only the header, so that a file which it refuses stays untouched.
func checkFormat(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it is only read
	var header [100]byte
	_, err = io.ReadFull(file, header[:])
	if err != nil || string(header[:16]) != "SQLite format 3\x00" || binary.BigEndian.Uint32(header[68:]) != applicationID {
		return damaged(path, errors.New("it does not begin as one of Serin's does"))
	}
	if written := binary.BigEndian.Uint32(header[60:]); written > home.DatabaseFormat {
		return fmt.Errorf("%s has format %d, from a newer Serin, and this one knows %d: upgrade Serin, or set SERIN_HOME to another folder",
			path, written, home.DatabaseFormat)
	}
	return nil
}

func checkPages(path string) error {
	if info, err := os.Stat(path); err != nil || info.Size() > maxCheckedBytes {
		return err
	}
	var finding string
	err := withDatabase(path, func(database *sql.DB) error { return database.QueryRow("PRAGMA quick_check(1)").Scan(&finding) })
	if err == nil && finding != "ok" {
		err = errors.New(words.Line(finding, 200))
	}
	if err != nil {
		return damaged(path, err)
	}
	return nil
}

func damaged(path string, why error) error {
	return fmt.Errorf("%s is damaged (%w): move it and its -wal file away, and run `serin cleanup -A` for any rollout that was under way",
		path, why)
}

func writeFormat(path string) error {
	return withDatabase(path, func(database *sql.DB) error {
		_, err := database.Exec(fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d", applicationID, home.DatabaseFormat))
		return err
	})
}

func withDatabase(path string, use func(*sql.DB) error) error {
	database, err := sql.Open("sqlite", "file:"+asURI(path)+"?mode=rw")
	if err != nil {
		return err
	}
	return errors.Join(use(database), database.Close())
}
