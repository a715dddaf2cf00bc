package pipeline

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/relay"
)

// recentTypes returns the types of the newest rows of Postern's own outbox, or none if the role may not read them.
func recentTypes(ctx context.Context, db parked.DB) ([]string, error) {
	var readable bool
	err := db.QueryRow(ctx, `SELECT count(*) = 2 FROM pg_attribute
		WHERE attrelid = to_regclass($1) AND attname IN ('type', 'seq') AND has_column_privilege(attrelid, attnum, 'SELECT')`,
		relay.DefaultTable).Scan(&readable)
	if !readable {
		return nil, err
	}
	rows, _ := db.Query(ctx, "SELECT DISTINCT type FROM (SELECT type FROM "+relay.DefaultTable+" ORDER BY seq DESC LIMIT 500) newest")
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// narrowTopics tells apart relays that share a folder of contracts, and so all know every topic. A topic that some
// of them have lately had rows for is left to those, and to any whose rows are not known.
func (s *Snapshot) narrowTopics(contracts []*contract.Contract) {
	used, usedBy := map[string]bool{}, map[*Relay][]string{}
	for _, db := range s.Databases {
		var topics []string
		for _, c := range contracts {
			if slices.Contains(db.recentTypes, c.Type) || slices.Contains(db.recentTypes, c.Schema.FullName()) {
				topics, used[c.Topic] = append(topics, c.Topic), true
			}
		}
		for i, r := range db.Relays {
			if topics != nil && slices.Equal(r.Tables, []string{relay.DefaultTable}) {
				usedBy[&db.Relays[i]] = topics
			}
		}
	}
	for r, topics := range usedBy {
		r.Topics = slices.DeleteFunc(r.Topics, func(topic string) bool { return used[topic] && !slices.Contains(topics, topic) })
	}
}
