package relay

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/postern/postern/internal/pgoutput"
)

const (
	statusInterval = time.Second
	// A WAL sender answers each status at once, or within half its timeout while it decodes much and sends nothing.
	senderTimeout = "20s"
	streamSilence = 30 * time.Second
	// lateAfter is how old a streamed transaction must be for the relay to ask how far behind it is.
	lateAfter = 100 * time.Millisecond
)

// errBehind ends streaming, between two transactions, in favour of reading ahead.
var errBehind = errors.New("far behind")

func (s *session) openReplication(ctx context.Context) (*bulkConn, error) {
	return s.openBulk(ctx, streamSilence, map[string]string{"replication": "database", "wal_sender_timeout": senderTimeout})
}

// stream follows the slot over the replication protocol. It does not leave for reading ahead before notBefore.
func (s *session) stream(ctx context.Context, announce bool, notBefore time.Time) error {
	conn, err := s.openReplication(ctx)
	if err != nil {
		return err
	}
	defer conn.close()
	from, _ := s.queue.positions()
	if err := s.startReplication(conn, from); err != nil {
		return fmt.Errorf("start streaming: %w", err)
	}
	s.waits.clear(onPostgres)
	if announce {
		s.log.Info("streaming", "from", from)
	}
	var statuses sync.WaitGroup
	defer statuses.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	statuses.Go(func() { s.sendStatuses(ctx, conn.Conn()) })

	for inTransaction := false; ; {
		frame, err := receiveFrame(conn)
		switch {
		case err != nil:
		case frame.Message == nil:
			if !inTransaction { // this keeps the slot moving while only other tables are written
				err = s.reach(frame.Position, time.Time{})
			}
		case frame.Message[0] == pgoutput.KindBegin:
			inTransaction = true
			err = s.judgeLag(ctx, frame, &notBefore)
		default:
			inTransaction = inTransaction && frame.Message[0] != pgoutput.KindCommit
			err = s.feed(frame.Message)
		}
		if err != nil {
			return err
		}
	}
}

// startReplication starts at a position that this database itself recorded or sent, and so never in its future.
func (s *session) startReplication(conn *bulkConn, from pgoutput.LSN) error {
	var options []string
	for _, option := range s.pluginOptions() {
		options = append(options, option[0]+" '"+strings.ReplaceAll(option[1], "'", "''")+"'")
	}
	conn.Frontend().Send(&pgproto3.Query{
		String: fmt.Sprintf(`START_REPLICATION SLOT "%s" LOGICAL %s (%s)`, s.config.Slot, from, strings.Join(options, ", ")),
	})
	if err := conn.Frontend().Flush(); err != nil {
		return err
	}
	for {
		message, err := conn.receive()
		if _, started := message.(*pgproto3.CopyBothResponse); started || err != nil {
			return err
		}
	}
}

func (c *bulkConn) receive() (pgproto3.BackendMessage, error) {
	message, err := c.ReceiveMessage(context.Background())
	if err != nil {
		return nil, err
	}
	if refusal, ok := message.(*pgproto3.ErrorResponse); ok {
		return nil, pgconn.ErrorResponseToPgError(refusal)
	}
	return message, c.skipped
}

func receiveFrame(conn *bulkConn) (pgoutput.Frame, error) {
	for {
		message, err := conn.receive()
		if err != nil {
			return pgoutput.Frame{}, fmt.Errorf("stream: %w", err)
		}
		switch message := message.(type) {
		case *pgproto3.CopyData:
			return pgoutput.ParseFrame(message.Data)
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			return pgoutput.Frame{}, errors.New("the server ended the stream")
		}
	}
}

// sendStatuses confirms the recorded position. It keeps its own time, so that the server does not
// give up on a reader that is only waiting for Kafka.
func (s *session) sendStatuses(ctx context.Context, socket net.Conn) {
	ticker := time.NewTicker(statusInterval)
	defer ticker.Stop()
	for stopping := s.stopping.Done(); ; {
		status := pgproto3.CopyData{Data: pgoutput.AppendStatus(nil, s.position(), time.Now())}
		encoded, _ := status.Encode(nil) // fails only past a gigabyte
		_ = socket.SetWriteDeadline(time.Now().Add(streamSilence))
		if _, err := socket.Write(encoded); err != nil {
			return // the reader meets the same failure
		}
		select {
		case <-ctx.Done():
			return
		case <-stopping: // the answer wakes the reader
			stopping = nil
		case <-ticker.C:
		case <-s.confirm:
		}
	}
}

// judgeLag returns errBehind if the transaction that begins is the first of a large backlog.
func (s *session) judgeLag(ctx context.Context, begin pgoutput.Frame, notBefore *time.Time) error {
	commit, at, err := pgoutput.ParseBegin(begin.Message)
	if err != nil || begin.Sent.Sub(at) < lateAfter || time.Now().Before(*notBefore) {
		return err
	}
	// Leaving would throw away the decoding of a large transaction.
	if read, _ := s.queue.positions(); commit.Since(read) > largestChunk/4 {
		return nil
	}
	*notBefore = time.Now().Add(lateAfter)
	ahead, err := s.survey(ctx, s.config.Slot)
	if err == nil && ahead.worthReading(commit) {
		return errBehind
	}
	return err
}
