package coll

// SetTeams has the group form the given number of teams, whatever its layout.
func (g *Group) SetTeams(count int) { g.formed = newTeams(len(g.Members), g.Rank, count) }

var TeamCount = teamCount
