from reaching import Reaching

import hlocheck

test_reaching = hlocheck.suite(Reaching)
