package pgoutput

import (
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"
)

// LSN is a position in the write-ahead log. Zero stands for none, and for SQL's NULL.
type LSN uint64

func (l LSN) String() string { return fmt.Sprintf("%X/%X", uint32(l>>32), uint32(l)) }

// Since returns the bytes of log from earlier to l, or 0 if earlier is not earlier.
func (l LSN) Since(earlier LSN) uint64 { return uint64(l - min(l, earlier)) }

// MarshalText writes the position as Postgres does.
func (l LSN) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText reads a position as Postgres writes it.
func (l *LSN) UnmarshalText(text []byte) error {
	var high, low uint32
	if _, err := fmt.Sscanf(string(text), "%X/%X\n", &high, &low); err != nil {
		return fmt.Errorf("%q is not a WAL position such as 0/16B3748", text)
	}
	*l = LSN(high)<<32 | LSN(low)
	return nil
}

// ScanText lets pgx read a pg_lsn.
func (l *LSN) ScanText(text pgtype.Text) error {
	if !text.Valid {
		*l = 0
		return nil
	}
	return l.UnmarshalText([]byte(text.String))
}

// TextValue lets pgx write a pg_lsn.
func (l LSN) TextValue() (pgtype.Text, error) {
	return pgtype.Text{String: l.String(), Valid: l != 0}, nil
}
