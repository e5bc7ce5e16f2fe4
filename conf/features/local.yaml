# For any data: derivatives and texture, and position where held-out files show that it helps.
local: {}
coordinates: {}
