import bm25s
import numpy as np
import Stemmer

from lljax.dsi.bm25 import Bm25


def test_it_stems_and_returns_only_documents_that_match():
    bm25 = Bm25(["cats sleep", "a cat runs and cats run", "dogs bark", "the"])
    ranked = bm25.rank(["running cat", "the", "zebra"]).tolist()
    assert ranked == [[1, 0] + [-1] * 8, [-1] * 10, [-1] * 10]


SCRIPTS = [
    ("北京是中国的首都", "北京"),
    ("我的猫睡了", "猫"),
    ("東京タワーは高いです。", "タワー"),
    ("서울은 크다", "서울"),
    ("भारत की राजधानी दिल्ली है", "दिल्ली"),
    ("சென்னை தமிழ்நாடு", "சென்னை"),
    ("กรุงเทพเป็นเมืองหลวงของไทย", "ไทย"),
    ("Москва и Волга", "москва"),
    ("cre\u0300me", "crème"),
    ("an of\ufb01ce", "offices"),
    ("Java™ 用Python写", "java python"),
]


def test_a_word_finds_its_document_in_any_script():
    documents, queries = zip(*SCRIPTS, strict=True)
    assert Bm25(documents).rank(queries)[:, 0].tolist() == [*range(len(SCRIPTS))]


def test_english_scores_are_those_of_bm25s_at_its_defaults():
    texts = ["The cat's 2 kittens—it's a “naïve” fib_3", "x.y runs; cats ran 10 km", "I am a cat"]
    terms = bm25s.tokenize(texts, stemmer=Stemmer.Stemmer("english"), return_ids=False)
    (reference := bm25s.BM25()).index(terms)
    expected = [reference.get_scores(each) for each in terms]
    np.testing.assert_array_equal([*Bm25(texts).scores(texts)], expected)
