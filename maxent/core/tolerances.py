"""The tolerances of the solvers, the gate and the quadrature, each with its reason.

Those for reading a user's numbers stand at the top of their own modules, in the layers below.
"""

# What a user asks for
DEFAULT_TOL = 1e-9  # of a miss, in mean deviations: beyond any data, and well within float64
TOLERANCES = (1e-14, 1e-2)  # from what float64 can show, to what still means "met"

# What arithmetic leaves, as a share of its terms; ROUNDOFF in `arrays` is the general figure
SUM_ROUNDING = 1e-14  # one sum, taken in parts
MOMENT_ROUNDING = 1e-13  # a difference of moments, or a matrix product
SOLVE_ROUNDING = 1e-11  # the result of a well-posed linear solve
ROOT_ROUNDING = 1e-7  # a spread that comes from a variance, which keeps half of the digits
SINGLE_PRECISION = 3e-6  # a Gram matrix gathered in float32
SHOWN_AS_ZERO = 1e-10  # in a message or a table; it decides nothing

# The ends of float64
FAINT = 1e-150  # the least number whose square is safe
UNDERFLOWED = 1e-280  # a unit or a probability below this has lost terms, so it shows nothing
VANISHED = 1e-290  # a scale below this cannot be divided by
DEEPEST_TAIL = 1e-305  # the least offset or mass that still has all its digits
LONGEST_STEP = 1e30  # by which a step or a window may grow, so that its square stays finite

# Newton's method; distances are in spreads of the features
FULL_PRECISION = 1e-15  # the goal, where passes are cheap
NEAR_ANSWER = 1e-4  # within this, convergence is quadratic and the next step can be forecast
LAST_HESSIAN = 1e-5  # within this, the Hessian at hand serves to the end
ROUGH_TOL = 1e-6  # for a starting point, and for a line search that rounding has stopped
BATCH_ARRIVED = 1e-8  # one more step squares it, which is full precision
SUFFICIENT_DECREASE = 1e-4  # Armijo's share of the decrease that the slope promises
WEAK = 1e-10  # below this, an eigenvalue of the scaled Hessian has lost too many digits
ANY_RANK = 1e-19  # keeps every direction in a least-squares problem with very uneven weights
INDEPENDENT = 1e-9  # a least variance above this shows that no feature repeats the others
EDGE = 1e-13  # a normal's covariance this near to singular has no density to speak of

# The outer search
COVER_GAP = 1e-8  # nats by which an answer that is called optimal could still be beaten

# Linear and conic programs, on features scaled to their ranges
LP_FEASIBILITY = 1e-10  # the finest that HiGHS takes
PRICE_TOLERANCE = 1e-11  # an outcome that gains less than this does not enter
INSIDE = 1e-6  # a point that can move this far towards the interior is on no face
TOUCHING = (1e-11, 1e-8)  # scores this near a face are tried as lying on it, the nearer first
FIGURE_AIMED, FIGURE_ACCEPTED = 1e-12, 2e-8  # relative errors of a bound or a range
CONIC_TOLERANCE = 1e-7  # what an interior-point method can be held to
CONIC_ACCURACY = 1e-11  # what it is asked for
CONIC_RESOLVED = 1e-5  # of the largest p; smaller values are lost in CVXPY's default tolerance

# Quadrature, as shares of the mass or of a moment
ACCURACY = 2e-14  # of each panel, which is as near as a rule's sum gets
PRODUCT_ACCURACY = 1e-10  # of an expectation in several variables, whose nodes multiply
SPENT = 1e-11  # what a tail may still hold where floating point ends
WEIGHTLESS = 1e-19  # a node this light changes no sum, and only slows CVXPY
FINEST_MASS = 1e-4  # a region of a sampled callable that holds this much is found
SAMPLES_AGREE = 2e-11  # a finer sampling that changes less than this has found nothing new
TANGENT = 1e-9  # of a score's terms; a bound this near zero is the score touching it
SLIVER = 1e-14  # of a panel; positions nearer than this are one position
SIMPLE_RATIO = 1e-6  # a proof on nodes this near to small whole numbers is tried as those
CAPPED_MARGIN = 1e-7  # of the features' range, which a proof under ratio bounds must clear
CAPPED_AGREEMENT = 1e-4  # of a range under ratio bounds, between two rules

# Quantiles
LEVEL_ROUNDING = 1e-11  # a cdf that is flat this near a level is taken to be at it
QUANTILE_ACCURACY = 1e-13  # of its logarithm
LEAST_JUMP = 1e-9  # in probability, across that accuracy, that shows an atom
