package console

import (
	"context"
	"net/http"
	"strconv"
	"sync"

	"github.com/postern/postern/internal/parked"
	"github.com/postern/postern/internal/pipeline"
)

const parkedPerPage = 25

// parkedViews are the states that each tab shows.
var parkedViews = map[string][]parked.State{
	"":        {parked.Failed},
	"waiting": {parked.Waiting},
	"marked":  {parked.Retry, parked.Discard},
}

// shelf is one database's parked events. Their payloads are never read: a bad one is the likeliest to hold a leak.
type shelf struct {
	Name   string
	Err    error
	Events []pipeline.Parked
	Next   string

	tallies []parked.Tally
}

type parkedPage struct {
	frame
	View, Owner             string
	Shelves                 []shelf
	Failed, Waiting, Marked int64
	Empty                   bool
}

func (c *Console) serveParked(w http.ResponseWriter, r *http.Request) {
	page := parkedPage{frame: frame{"Parked events", "parked"}, View: r.FormValue("view"), Owner: r.FormValue("owner"), Empty: true}
	if parkedViews[page.View] == nil {
		page.View = ""
	}
	page.Shelves = make([]shelf, len(c.Sources.Databases))
	var reading sync.WaitGroup
	for i, pool := range c.Sources.Databases {
		filter := parked.Filter{Owner: parked.Owner(page.Owner), States: parkedViews[page.View]}
		cursor := "after" + strconv.Itoa(i)
		filter.After, _ = strconv.ParseInt(r.FormValue(cursor), 10, 64) // anything else is the first page
		reading.Go(func() {
			db, s := pipeline.NameDatabase(pool), &page.Shelves[i]
			var list pipeline.ParkedPage
			s.Err = c.Sources.Within(r.Context(), func(ctx context.Context) (err error) {
				if err = pipeline.Installed(ctx, pool); err == nil {
					s.tallies, err = parked.Count(ctx, pool, filter.Owner)
				}
				if err == nil {
					list, err = pipeline.ListParked(ctx, pool, filter, parkedPerPage)
				}
				return err
			})
			s.Name, s.Events = db.Name, list.Events
			for j, e := range s.Events {
				if e.Command != "" { // numbers repeat between databases
					s.Events[j].Command = db.Command(e.Command)
				}
			}
			if list.Next != 0 {
				s.Next = link("/parked", "view", page.View, "owner", page.Owner, cursor, strconv.FormatInt(list.Next, 10))
			}
		})
	}
	reading.Wait()
	for _, s := range page.Shelves {
		page.Empty = page.Empty && s.Err == nil && len(s.Events) == 0
		for _, t := range s.tallies {
			page.Failed, page.Waiting, page.Marked = page.Failed+t.Failed, page.Waiting+t.Waiting, page.Marked+t.Marked
		}
	}
	c.render(w, http.StatusOK, "parked", page)
}
