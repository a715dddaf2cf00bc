package relay

import "testing"

func TestReadingAheadIsLeftWhereItIsNotWorthEntering(t *testing.T) {
	const mb = 1 << 20
	for name, test := range map[string]struct {
		survey       survey
		enter, leave bool
	}{
		"a backlog":                        {survey{restart: 995 * mb, limit: 1100 * mb}, true, false},
		"a little":                         {survey{restart: 995 * mb, limit: 1004 * mb}, false, false},
		"nothing":                          {survey{restart: 995 * mb, limit: 1000 * mb}, false, true},
		"what arrived during a long call":  {survey{restart: 800 * mb, limit: 1010 * mb}, false, true},
		"a backlog behind an open writer":  {survey{restart: 100 * mb, limit: 2000 * mb}, false, false},
		"a standby that is further behind": {survey{restart: 995 * mb, limit: 1}, false, true},
	} {
		if enter, leave := test.survey.worthReading(1000*mb), test.survey.nearEnd(1000*mb, caughtUp); enter != test.enter || leave != test.leave {
			t.Errorf("%s: enter %v, leave %v", name, enter, leave)
		}
	}
}
